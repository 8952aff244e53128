name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        debian: ["12", "13"]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:${{ matrix.debian }}
      # The tests make namespaces, mounts and a cgroup of their own. Some need an init that reaps orphans.
      options: --privileged --init
    steps:
      - name: Install what the next two steps need
        run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install micromamba, which fetches kube-apiserver and actionlint
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: tests/run
      - run: tests/lint clang-tidy
      - run: tests/systems package distcheck
