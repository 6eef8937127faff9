# From the repository's root:
#   docker build -f deploy/Dockerfile -t mithridate:cpu .
#   docker build -f deploy/Dockerfile -t mithridate:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM python:3.11-slim-bookworm AS base
# KubeRay runs wget in some of its health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/*
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

FROM base AS cpu
RUN pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu

# PyPI's torch brings the CUDA libraries, and the container runtime brings the driver.
FROM base AS cuda
RUN pip install torch==2.13.0
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${DEVICE}
COPY . /src
RUN pip install '/src[hf]' && rm -rf /src && useradd --create-home --uid 1000 mithridate
USER 1000
WORKDIR /home/mithridate
# A head that finds this file in HOME does not ask cloud metadata addresses where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml
# The image holds no token, and in this mode `ray start` refuses to run without one.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
CMD ["mithridate", "--help"]
