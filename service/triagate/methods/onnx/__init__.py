"""Rewriting an ONNX graph as a trunk, and a head that takes its randomness as input."""
