"""Trains an ensemble of trees. The libraries are slow to import, so each is imported where it is used."""
