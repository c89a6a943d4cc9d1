"""Sessions on the GPU, with a TensorRT engine cache that can be trusted."""
