# A C++ trainer linked to the runtime. From the repository's root:
#   docker build -t registry.example.com/fashion-mnist:1 -f examples/fashion-mnist/Dockerfile .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY scripts/packages/debian-build.txt /tmp/packages.txt
RUN apt-get update && sed 's/#.*//' /tmp/packages.txt | xargs apt-get install -y --no-install-recommends
COPY . /src
WORKDIR /src
RUN cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DRANKWISE_OPERATOR=OFF \
 && cmake --build build --parallel "$(nproc)" --target fashion-mnist

# The runtime is a static library, so the image needs only Gloo and the data.
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends dataset-fashion-mnist libgloo0 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/build/bin/fashion-mnist /usr/bin/
USER 65532:65532
