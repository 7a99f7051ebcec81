"""Serves an export over HTTP. Every module but `options` needs the extra `server`."""
