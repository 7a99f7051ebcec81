"""Loads pretrained encoders, and translates their weights' names to ours."""
