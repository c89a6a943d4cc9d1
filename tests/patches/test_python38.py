"""JetPack 5's Python, which ORT 1.21 itself no longer supports."""

import ast
import re

import pytest

from excerpts import patched

# Files of these folders that the wheel leaves out.
NOT_SHIPPED = re.compile(
    r"/(training|kernel_explorer|microbench|profile_explorer|tensorrt|custom_op_wrapper|bart|test)/"
)
GENERIC = {"dict", "list", "set", "tuple", "type", "Callable", "Iterable", "Mapping", "Sequence"}


def too_new(source):
    tree = ast.parse(source, feature_version=(3, 8))
    nodes = list(ast.walk(tree))
    written = [getattr(node, name, None) for node in nodes for name in ("annotation", "returns")]
    annotations = {inner for node in written if node for inner in ast.walk(node)}
    # Python never evaluates those of a function's own variables.
    bodies = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    local = [
        n.annotation for body in bodies for n in ast.walk(body) if isinstance(n, ast.AnnAssign)
    ]
    lazy = "from __future__ import annotations" in source
    unevaluated = annotations if lazy else {inner for node in local for inner in ast.walk(node)}
    for node in nodes:
        name = getattr(getattr(node, "value", None) or getattr(node, "func", None), "id", "")
        if node in unevaluated:
            continue
        if (
            (isinstance(node, ast.Subscript) and name in GENERIC)
            or (isinstance(node, ast.BinOp) and node in annotations)
            or (isinstance(node, ast.Call) and name == "zip" and node.keywords)
        ):
            yield node.lineno


@pytest.mark.parametrize("without", [None, "python-3.8.patch"])
def test_the_package_evaluates_nothing_that_python_38_lacks(without, ort, kit):
    read = patched(ort, kit, without)
    paths = [ort / "onnxruntime/__init__.py", *(ort / "onnxruntime/python").rglob("*.py")]
    names = [str(path.relative_to(ort)) for path in paths if not NOT_SHIPPED.search(str(path))]
    faulty = [name for name in names if any(too_new(read(name)))]
    if without:
        assert "onnxruntime/__init__.py" in faulty
    else:
        assert faulty == []
