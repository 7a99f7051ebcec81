"""The parts of the module. One that follows a Python module names it, and changes when that does."""
