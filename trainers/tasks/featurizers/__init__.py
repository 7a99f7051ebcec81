"""Featurizers turn the inputs of examples into arrays."""
