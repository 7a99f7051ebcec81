"""Descriptions of the encoders, which turn a model's inputs into vectors."""
