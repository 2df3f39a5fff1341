FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH
ARG VERSION=dev
# Standard output is a container's log, so rows must not go there by default.
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION -X main.defaultSink=" -o /out/protobridge ./cmd/protobridge \
    && mkdir /out/data

# This base holds CA certificates and a writable /tmp, and no shell.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /out/protobridge /protobridge
# A volume mounted here, for file:///data, takes this owner.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV PROTOBRIDGE_HTTP_ADDR=:8080
EXPOSE 8080
ENTRYPOINT ["/protobridge"]
