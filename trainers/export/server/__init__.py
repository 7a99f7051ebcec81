"""A folder that serves an export by itself."""
