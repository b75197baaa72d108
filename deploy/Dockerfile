# From the top of the checkout:  docker build -f deploy/Dockerfile -t anteroom .
# Add --build-arg FEATURES=slim for encrypted channels.

FROM rust:1.95-bookworm AS build
ARG FEATURES=""
RUN apt-get update && apt-get install -y --no-install-recommends cmake libclang-dev
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local --features "$FEATURES"

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 700 -o 10402 -g 10402 /var/lib/anteroom
COPY --from=build /usr/local/bin/anteroom /usr/local/bin/anteroom
USER 10402:10402
ENV ANTEROOM_LISTEN=0.0.0.0:8402 ANTEROOM_DATA_DIR=/var/lib/anteroom ANTEROOM_LOG_FORMAT=json
VOLUME /var/lib/anteroom
EXPOSE 8402
ENTRYPOINT ["anteroom"]
CMD ["serve"]
