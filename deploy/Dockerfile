# One image for a RayCluster's head and workers. From the root of the checkout:
#
#   docker build --file deploy/Dockerfile --tag REGISTRY/ordbench:1 .
#
# Ray's own images default to a Python that is too old. torch's wheel brings the CUDA libraries.
FROM python:3.11-slim-bookworm

# KubeRay's health probes call wget. torch compiles some GPU kernels on first use, with gcc.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# Only what installing needs, so that no data set or secret in the checkout enters the image.
COPY pyproject.toml README.md LICENSE /checkout/
COPY ordbench /checkout/ordbench
RUN pip install --no-cache-dir '/checkout[transformers]'

# GKE mounts the GPU driver's libraries in /usr/local/nvidia/lib64.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled MLFLOW_DISABLE_TELEMETRY=true \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
