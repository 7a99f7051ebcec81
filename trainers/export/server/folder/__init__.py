"""The files that a server folder gets as they are."""
