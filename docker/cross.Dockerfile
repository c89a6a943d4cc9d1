# The cross build, for Windows and macOS:
#   docker build --platform linux/amd64 -t jetson-cross -f docker/cross.Dockerfile docker
#   docker run --rm -v .:/project -v jetson-wheels:/cache jetson-cross -s build-jp6
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/nox \
 && /opt/nox/bin/pip install --no-cache-dir nox \
 && git config --system safe.directory '*'

# The cache must be a volume: a Windows or macOS folder has no links, or ignores letter case.
ENV JETSON_WHEELS_CACHE=/cache JETSON_WHEELS_ENVIRONMENTS=/cache/environments
WORKDIR /project
ENTRYPOINT ["/opt/nox/bin/nox"]
