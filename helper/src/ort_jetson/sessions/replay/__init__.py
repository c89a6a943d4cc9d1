"""Running a model as a CUDA graph, behind an ordinary `InferenceSession.run`.

It serves where the wheel does not replay by itself: other makers' wheels, TensorRT, and drivers
without green contexts.

A graph holds bare addresses: in ORT's arenas, in cuDNN's plans, and in buffers that kernels keep.
Any later run of its session may free or overwrite them. So that session only ever replays, and a
second one does everything else.

ORT's `enable_cuda_graph` is not used. Its graph belongs to one thread, and its capture makes
other threads' CUDA calls fail. We lend ORT a stream, and capture that.
"""
