"""Converting models that were made elsewhere."""
