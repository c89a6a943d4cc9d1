"""Install the right ONNX Runtime wheel on an NVIDIA Jetson, and prove that it uses the GPU."""

__version__ = "0.1.0"
