"""Object storage, and jobs on ModelArts."""
