"""Errors, arrays, seeds, sequences, the console, and facts about the machine and the installed libraries."""
