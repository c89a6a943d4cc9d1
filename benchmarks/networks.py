"""Five networks with seeded weights, exported as people export them.

It needs onnx, onnxscript, torch, timm, transformers and ultralytics, and downloads nothing.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

FROM_TIMM = {
    "ResNet-50": "resnet50",
    "MobileNetV3": "mobilenetv3_large_100",
    "ViT-S": "vit_small_patch16_224",
}
BERT, YOLO = "BERT, 6 layers", "YOLO11n"
NAMES = [*FROM_TIMM, BERT, YOLO]


def sample(name: str) -> Any:
    random = np.random.default_rng(0)
    if name == BERT:
        return random.integers(0, 1000, (1, 128))
    side = 640 if name == YOLO else 224
    return random.standard_normal((1, 3, side, side), np.float32)


def _module(name: str) -> Any:
    if name in FROM_TIMM:
        import timm

        return timm.create_model(FROM_TIMM[name])
    import transformers

    sizes = {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536}
    return transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)


def export(name: str, opset: int | None, path: Path) -> None:
    """Without an opset, the exporter chooses. It may also write another than it was given."""
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    if name != YOLO:
        inputs = (torch.from_numpy(sample(name)),)
        options = {"opset_version": opset, "external_data": False, "verbose": False}
        torch.onnx.export(_module(name).eval(), inputs, path, **options)
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
        os.chdir(folder)
        import ultralytics

        model = ultralytics.YOLO("yolo11n.yaml")
        shutil.move(model.export(format="onnx", opset=opset, simplify=False, device="cpu"), path)
