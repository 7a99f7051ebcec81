"""`--rules`: names and patterns that are always entities, whatever the model says."""
