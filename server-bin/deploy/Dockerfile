# Build from the root of the repository:
#   docker build -f server-bin/deploy/Dockerfile -t drumfire:0.1.0 .

# Both stages are Debian 12, so that the program meets the C library it was linked against.
FROM rust:1-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked --package drumfire-server

FROM debian:bookworm-slim
COPY --from=build /src/target/release/drumfire /usr/local/bin/drumfire
# Kubernetes can check runAsNonRoot only against a number.
USER 65532:65532
ENV METRICS_SERVER_PORT=8080
EXPOSE 7777/udp 3075/udp 8080/tcp
ENTRYPOINT ["/usr/local/bin/drumfire"]
CMD ["serve"]
