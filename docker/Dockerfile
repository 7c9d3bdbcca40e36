# From the repository's root:
#   docker build -f docker/Dockerfile -t webhook-auth-proxy:0.1.0 .
#   docker build -f docker/Dockerfile -t webhook-auth-proxy:0.1.0-redirect --target redirect .
#
# The builder can be any Debian-based image with Rust, a C compiler and CA roots.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS nft
RUN command -v nft || { apt-get update && apt-get install --yes --no-install-recommends nftables; }
RUN mkdir /out && cp --parents --dereference /usr/sbin/nft $(ldd /usr/sbin/nft | grep -o '/[^ ]*') /out

# The init container of `inject --close-bypass redirect`: nft and its libraries, and nothing else.
FROM scratch AS redirect
COPY --from=nft /out /
ENTRYPOINT ["/usr/sbin/nft"]

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# Naming the target keeps static linking away from the compiler's own plugins.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS="-C target-feature=+crt-static" \
    cargo build --release --locked --target "$target" \
 && install -D "target/$target/release/webhook-auth-proxy" /out/webhook-auth-proxy \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
 && install -m 644 LICENSE /out/LICENSE

# One static binary, and the public CA roots that outside issuers need. It writes no file and runs as any user.
FROM scratch
COPY --from=build /out /
USER 65532:65532
ENTRYPOINT ["/webhook-auth-proxy"]
