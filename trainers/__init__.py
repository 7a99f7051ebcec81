"""The library behind the recipes."""
