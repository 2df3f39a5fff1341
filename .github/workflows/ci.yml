name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run

  containers:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - name: Build the image and run its demo
        shell: bash
        run: |
          docker build --tag protobridge .
          test "$(docker run --rm --env PROTOBRIDGE_SINK=stdout protobridge demo | wc -l)" = 50
          docker compose config --quiet
      - name: Test through testcontainers
        shell: bash
        run: |
          scripts/install kafka apicurio postgres seaweedfs python
          variables=$(scripts/servers start "$RUNNER_TEMP/servers" kafka apicurio postgres seaweedfs)
          eval "$variables"
          # Under CI=true these two and ClickHouse must now come from containers.
          unset TEST_KAFKA_BROKERS TEST_POSTGRES_URL
          go test ./...
