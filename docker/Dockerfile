# The arm64 image that cibuildwheel runs. `nox -s image` builds it, with the locked Pythons as
# its context. The compilers come from the cache, so the image has none.
ARG BASE=ubuntu:22.04
FROM ${BASE}

RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git \
 && rm -rf /var/lib/apt/lists/*

COPY python /opt/python
ARG PYTHON
RUN /opt/python/${PYTHON}/bin/python -m ensurepip --default-pip \
 && /opt/python/${PYTHON}/bin/python -m pip install --no-cache-dir --no-compile build nox
