# The runtime in a PyTorch image. From the repository's root:
#   docker build -t registry.example.com/pytorch-resume:1 -f examples/pytorch-resume/Dockerfile .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY scripts/packages/debian-build.txt /tmp/packages.txt
RUN apt-get update && sed 's/#.*//' /tmp/packages.txt | xargs apt-get install -y --no-install-recommends
RUN apt-get install -y --no-install-recommends python3-dev python3-pip
COPY . /src
RUN pip wheel --no-deps --wheel-dir /wheels /src

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends dataset-fashion-mnist python3-venv \
 && rm -rf /var/lib/apt/lists/* && python3 -m venv /venv && useradd --uid 65532 trainer
ENV PATH=/venv/bin:/usr/bin:/bin
RUN pip install --no-cache-dir torch
COPY --from=build /wheels /wheels
RUN pip install --no-cache-dir /wheels/*.whl
WORKDIR /app
COPY examples/pytorch-resume/train.py .
USER 65532
