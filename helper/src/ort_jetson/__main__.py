"""`python -m ort_jetson`, and the entry point of the .pyz. Any Python can parse this file."""

import sys

_TOO_OLD = """\
error: ort-jetson needs Python 3.8 or later, and this is Python %d.%d.
On JetPack 5 or later, run it with the system's python3.
On JetPack 4, CUDA 10.2 needs ONNX Runtime 1.11 or older, which this project does not build.
Install the 1.11 wheel from the Jetson Zoo (elinux.org/Jetson_Zoo), or run the model with
TensorRT itself. A Xavier can be flashed with JetPack 5.1, which has wheels.
"""

if __name__ == "__main__":
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.stderr.write(_TOO_OLD % sys.version_info[:2])
        sys.exit(1)
    from ort_jetson.cli import main

    sys.exit(main())
