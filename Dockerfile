# The result has the binary, the libraries that it links and the CA certificates: no shell, and no package manager.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY benches benches
COPY src src
RUN cargo build --release --locked --bin volumeguard \
 && install -D "${CARGO_TARGET_DIR:-target}/release/volumeguard" /out/usr/local/bin/volumeguard \
 && for file in $(ldd /out/usr/local/bin/volumeguard | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do \
      install -D "$file" "/out$file" || exit; \
    done

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
ENV PATH=/usr/local/bin
# Left to itself, the C library raises these thresholds, and then keeps large buffers after they are freed.
ENV MALLOC_MMAP_THRESHOLD_=1048576
ENV MALLOC_TRIM_THRESHOLD_=2097152
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/usr/local/bin/volumeguard"]
CMD ["run"]
