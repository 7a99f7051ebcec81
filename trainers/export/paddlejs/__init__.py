"""Converts models for the Paddle.js WebGL runtime. Readers build a graph, passes rewrite it, and a writer saves it."""
