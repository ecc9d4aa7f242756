# The binary is linked statically, so it can be copied into any Linux image.
# The build image needs Rust, a C compiler and CA certificates. The runtime image needs nothing.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=busybox:1.37

FROM ${BUILD_IMAGE} AS build
ARG CARGO_PROFILE_RELEASE_OPT_LEVEL=3
ARG CARGO_PROFILE_RELEASE_LTO=true
ARG CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1
WORKDIR /src
# Empty targets let the dependencies be built, and cached, before the source is copied.
COPY Cargo.toml Cargo.lock ./
RUN mkdir -p src/bin/ackline examples tests/it tests/faults bench/alone \
    && touch src/lib.rs src/bin/ackline/main.rs examples/hello.rs \
        tests/it/main.rs tests/faults/main.rs \
        bench/alone/flow.rs bench/alone/handlers.rs bench/alone/operator.rs \
    && cargo build --release --locked --features otel,outbox --lib
COPY migrations migrations
COPY scripts/find-redis scripts/
COPY examples/hello.rs examples/
COPY src src
RUN touch src/lib.rs \
    && cargo rustc --release --locked --features otel,outbox --bin ackline -- -C target-feature=+crt-static

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/ackline /usr/local/bin/
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65532:65532
WORKDIR /etc/ackline
ENTRYPOINT ["/usr/local/bin/ackline"]
CMD ["--help"]
