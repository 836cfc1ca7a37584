FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package evictwise --bins \
    && install -D --target-directory /out target/release/evictwise target/release/descheduler

# The C library and root certificates, with no shell or package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/ /bin/
USER 65532:65532
# CMD and not ENTRYPOINT, so that `docker run IMAGE descheduler` works too.
CMD ["/bin/evictwise", "--help"]
