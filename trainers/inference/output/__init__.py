"""Writes answers to a file, or to standard output."""
