"""The module and the demo page, which go into every bundle as they are."""
