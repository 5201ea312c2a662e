# `docker build .` makes the gateway. `--target mock` makes docker-compose.yml's upstream.
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
ARG VERSION=devel
# A new volume takes the owner of the directory that it is mounted on.
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.release=${VERSION}" \
      -o /out/ ./cmd/egress-pep ./deploy/compose/mock \
 && mkdir -p /volumes/egress-pep /volumes/egress-pep-keys /volumes/egress-pep-ca /volumes/mock \
 && chmod 700 /volumes/egress-pep /volumes/egress-pep-keys \
 && echo 'egress-pep:x:65532:65532::/var/lib/egress-pep:/sbin/nologin' >/out/passwd

FROM ${BASE_IMAGE} AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/passwd /etc/
COPY --from=build --chown=65532:65532 /volumes/ /var/lib/
USER 65532:65532

FROM base AS mock
COPY --from=build /out/mock /usr/local/bin/
HEALTHCHECK --interval=2s --timeout=10s --start-period=1m CMD ["/usr/local/bin/mock", "ready"]
ENTRYPOINT ["/usr/local/bin/mock"]

FROM base AS gateway
COPY --from=build /out/egress-pep /usr/local/bin/
ENV EGRESS_PEP_STATE_DIR=/var/lib/egress-pep
HEALTHCHECK --interval=5s --timeout=10s --start-period=1m CMD ["/usr/local/bin/egress-pep", "ready"]
# Unless this is stated, Docker takes the SIGHUP of a reload for a stop, and restarts no more.
STOPSIGNAL SIGTERM
ENTRYPOINT ["/usr/local/bin/egress-pep"]
CMD ["serve"]
