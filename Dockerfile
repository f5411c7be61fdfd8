# The operator and agent image: two programs and their libraries, with no shell.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY scripts/packages/debian-build.txt /tmp/packages.txt
RUN apt-get update && sed 's/#.*//' /tmp/packages.txt | xargs apt-get install -y --no-install-recommends
COPY . /src
WORKDIR /src
# cpprest or curl
ARG HTTP=cpprest
RUN cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
      -DRANKWISE_HTTP=${HTTP} -DRANKWISE_COMM=OFF -DRANKWISE_EXAMPLES=OFF \
 && cmake --build build --parallel "$(nproc)" --target rankwise rankwise-operator \
 && scripts/image rankwise /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/rankwise-operator"]
