# The image that deploy/image/build.sh makes, for machines that are not Debian or Ubuntu.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    deploy/compile.sh /out && deploy/image/files.sh /out/bin/evictwise /image

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENV PATH=/bin
CMD ["/bin/evictwise", "--help"]
