"""Targets are what a model predicts: their labels for training, their answers and their scores."""
