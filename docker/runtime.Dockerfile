# A runtime image with the wheel. Build it from the top of the checkout; it needs no GPU:
#   docker build -f docker/runtime.Dockerfile --secret id=netrc,src=$HOME/.netrc \
#     --build-arg INDEX=https://wheels.example.com/ --build-arg TARGET=jp62 .
# The base must have the target's CUDA, cuDNN and TensorRT libraries. l4t-jetpack has all three.
ARG BASE=nvcr.io/nvidia/l4t-jetpack:r36.4.0
FROM ${BASE}

RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

ARG INDEX
ARG TARGET=jp62
# The password is mounted for this one command, so no layer holds it.
RUN --mount=type=secret,id=netrc --mount=type=bind,source=helper,target=/tmp/helper \
    pip install --no-cache-dir /tmp/helper \
 && NETRC=/run/secrets/netrc PIP_NO_CACHE_DIR=1 \
    ort-jetson install --index "$INDEX" --target "$TARGET"
