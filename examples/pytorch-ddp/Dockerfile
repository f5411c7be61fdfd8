# docker build -t registry.example.com/pytorch-ddp:1 examples/pytorch-ddp
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends dataset-fashion-mnist \
 && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir numpy torch
WORKDIR /app
COPY train.py .
RUN useradd --uid 65532 trainer
USER 65532
