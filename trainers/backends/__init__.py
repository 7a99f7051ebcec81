"""The frameworks behind one small protocol. Each is imported only when it is chosen."""
