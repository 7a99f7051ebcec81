"""Common operators, built from those shaders, shapes and attributes that the runtime computes rightly."""
