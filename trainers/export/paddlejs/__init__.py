"""Models for the Paddle.js WebGL runtime: readers in front, passes over one small graph, and a writer behind."""
