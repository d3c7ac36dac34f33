name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.libraries }} libraries, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { libraries: oldest, python: "3.14", targets: test }
          - { libraries: newest, python: "3.14", targets: test lint }
    env:
      HF_HOME: /tmp/huggingface
      PIP_NO_CACHE_DIR: "1" # a second copy of PyTorch would fill the runner's disk
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/huggingface/hub
          key: models-1
      - name: Pin transformers and the other libraries to their lower bounds
        if: matrix.libraries == 'oldest'
        run: |
          .ci/oldest > /tmp/oldest.txt
          echo "PIP_CONSTRAINT=/tmp/oldest.txt" >> "$GITHUB_ENV"
      - run: .ci/run ${{ matrix.targets }}
