# Build from the root of the repository:
#   docker build -f server-bin/deploy/Dockerfile -t drumfire:0.3.0 .

# Both stages are Debian 12, so that the program meets the C library it was linked against.
FROM rust:1-slim-bookworm AS build
# The browser client's cryptography is C, which only clang compiles to WebAssembly.
RUN apt-get update && apt-get install --yes --no-install-recommends clang
WORKDIR /src
COPY . .
RUN cargo web-client
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked --package drumfire-server

FROM debian:bookworm-slim
COPY --from=build /src/target/release/drumfire /usr/local/bin/drumfire
# Kubernetes can check runAsNonRoot only against a number.
USER 65532:65532
ENV METRICS_SERVER_PORT=9777 DRUMFIRE_WEB__LISTEN=8080
EXPOSE 7777/udp 3075/udp 8080/tcp 8080/udp 9777/tcp
ENTRYPOINT ["/usr/local/bin/drumfire"]
CMD ["serve"]
