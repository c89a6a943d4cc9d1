"""Where ONNX Runtime puts a model's nodes, learnt with a GPU or without one."""
