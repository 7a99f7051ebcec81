"""Common operators, built only from the shaders, shapes and attributes that the runtime computes correctly."""
