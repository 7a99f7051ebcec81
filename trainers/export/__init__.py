"""ONNX graphs built from the weights, and the check that every export must pass."""
