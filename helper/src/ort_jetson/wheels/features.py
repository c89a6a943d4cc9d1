"""What a wheel of ours can do that ORT's release cannot, where other code depends on that.

A patch provides one with a line `Feature: name` in its header. Published manifests hold these
names, so a name never changes.
"""

from __future__ import annotations

from typing import Iterable

PRIVATE_BRIDGE = "private-bridge"  # its providers work beside another ORT in the process
PROFILE_NAMES = "profile-names"  # a TensorRT profile may name an input that has a colon
FUSED_CONVOLUTION = "fused-convolution"
FUSED_LINEAR = "fused-linear"
FUSED_ATTENTION = "fused-attention"
CUDNN_FUSED_BIAS = "cudnn-fused-bias"  # `fuse_conv_bias` is right after the first run too
INTEGER_KERNELS = "integer-kernels"  # dynamically quantised models stay on the GPU
OWN_CONVOLUTIONS = "own-convolutions"  # they need no plan; `jetson.convolutions` chooses cuDNN
NEWER_OPSETS = "newer-opsets"  # it loads models up to the manifest's `max_opset`
PACKED_WEIGHTS = "packed-weights"  # its MatMulNBits is right with 2, 4 and 8 bits
REPLAY = "replay"  # a plain session on CUDA records and replays its own graphs

ALL = frozenset(
    {
        PRIVATE_BRIDGE,
        PROFILE_NAMES,
        FUSED_CONVOLUTION,
        FUSED_LINEAR,
        FUSED_ATTENTION,
        CUDNN_FUSED_BIAS,
        INTEGER_KERNELS,
        OWN_CONVOLUTIONS,
        NEWER_OPSETS,
        PACKED_WEIGHTS,
        REPLAY,
    }
)
# Only published wheels have these.
EARLIER = frozenset({CUDNN_FUSED_BIAS})

# The patches' names in stored manifests that list no features. Never rename or add to these.
_OF_PATCH = {
    "private-bridge.patch": PRIVATE_BRIDGE,
    "profile-names.patch": PROFILE_NAMES,
    "fused-convolution.patch": FUSED_CONVOLUTION,
    "fused-linear.patch": FUSED_LINEAR,
    "fused-attention.patch": FUSED_ATTENTION,
    "kernel-edge-cases.patch": CUDNN_FUSED_BIAS,
    "newer-opsets.patch": NEWER_OPSETS,
}


def of_patches(names: Iterable[str]) -> list[str]:
    """For a manifest that names only its patches."""
    return sorted(_OF_PATCH[name] for name in names if name in _OF_PATCH)
