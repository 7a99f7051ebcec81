"""Weights that were trained elsewhere, as a run."""
