"""A small ONNX model, written without `onnx` so that the tests need only ORT."""

from ort_jetson.doctor.sample_model import _node
from ort_jetson.inference.protobuf import encode as _message


def model(ir_version=7, opset=13, batch=1, weights=None):
    """y = x + w, where x is `batch` by 2, and w is in the file `weights` if that is given."""
    size = _message((2 if isinstance(batch, str) else 1, batch))
    kind = _message((1, _message((1, 1), (2, _message((1, size), (1, _message((1, 2))))))))
    data = [(13, _message((1, "location"), (2, weights))), (14, 1)] if weights else [(9, bytes(8))]
    graph = _message(
        (1, _node("Add", ["x:0", "w"], "y")),
        (2, "add"),
        (5, _message((1, 2), (2, 1), (8, "w"), *data)),
        (11, _message((1, "x:0"), (2, kind))),
        (12, _message((1, "y"), (2, kind))),
    )
    return _message((1, ir_version), (7, graph), (8, _message((2, opset))))
