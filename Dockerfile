# The image that scripts/image writes, for those who have Docker: one static binary and the CA roots.
#   docker build -t localhost/reloader:0.2.0 .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# With --target the flags spare build scripts and macros, which cannot be static.
RUN target=$(rustc -vV | sed -n 's/^host: //p') \
 && RUSTFLAGS="-Ctarget-feature=+crt-static --remap-path-prefix=$CARGO_HOME=/cargo" \
    cargo build --release --locked --bin reloader --target "$target" \
 && cp "target/$target/release/reloader" /reloader

FROM scratch
LABEL org.opencontainers.image.title=reloader org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /reloader /reloader
USER 65534:65534
EXPOSE 9090
ENTRYPOINT ["/reloader"]
