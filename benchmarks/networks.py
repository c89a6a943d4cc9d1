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


def sample(name: str, batch: int = 1) -> Any:
    random = np.random.default_rng(0)
    if name == BERT:
        return random.integers(0, 1000, (batch, 128))
    side = 640 if name == YOLO else 224
    return random.standard_normal((batch, 3, side, side), np.float32)


def module(name: str) -> Any:
    if name in FROM_TIMM:
        import timm

        return timm.create_model(FROM_TIMM[name])
    import transformers

    sizes = {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536}
    return transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)


def export(name: str, opset: int | None, path: Path, batch: int = 1) -> None:
    """Without an opset, the exporter chooses. It may also write another than it was given."""
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    if name != YOLO:
        inputs = (torch.from_numpy(sample(name, batch)),)
        options = {"opset_version": opset, "external_data": False, "verbose": False}
        torch.onnx.export(module(name).eval(), inputs, path, **options)
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
        os.chdir(folder)
        import ultralytics

        model = ultralytics.YOLO("yolo11n.yaml")
        _enliven(model.model, torch.from_numpy(sample(name)))
        file = model.export(format="onnx", opset=opset, batch=batch, simplify=False, device="cpu")
        shutil.move(file, path)


def _enliven(network: Any, image: Any) -> None:
    """Seeded, a YOLO's signal fades out, and its constant output would hide any rounding."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # so one pass sets its statistics
            torch.nn.init.constant_(layer.weight, 0.5)
    with torch.no_grad():
        network.train()(image)
    network.eval()
