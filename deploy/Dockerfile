# UNTESTED: no image has been built from this file. From the checkout's root:
#   docker build -f deploy/Dockerfile -t culet .
# The image computes on the CPU, or on an NVIDIA GPU if the container is given one and its driver.
FROM debian:bookworm AS build
WORKDIR /src
COPY . .
RUN apt-get update && apt-get install -y --no-install-recommends dpkg-dev file
RUN ./run --version && ninja -C build && cpack --config build/CPackConfig.cmake -B /packages

FROM debian:bookworm-slim
COPY --from=build /packages/*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/*.deb ca-certificates curl poppler-utils \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /data culet
USER culet
# Downloaded models and packed weights.
VOLUME /data
EXPOSE 8080
HEALTHCHECK --start-period=30m CMD ["curl", "-fsS", "http://127.0.0.1:8080/health"]
ENTRYPOINT ["culet", "serve", "--host", "0.0.0.0"]
