"""Builds, audits and publishes ONNX Runtime wheels for NVIDIA Jetson."""
