"""Runs ONNX Runtime's CMake and Ninja, within the machine's memory."""
