"""The run folder, and how it survives a crash."""
