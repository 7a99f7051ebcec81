"""Paddle's and ONNX's files, read into the graph."""
