"""Reads Paddle's and ONNX's files into the graph."""
