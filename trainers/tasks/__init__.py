"""A task is a featurizer and its targets. The same code runs in training and in serving."""
