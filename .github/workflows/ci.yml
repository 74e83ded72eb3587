name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.command }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        command:
          - ./nox -s lint types docs build
          - ./nox -s tests
          - ./nox -s integration -- --full
          - ./quickstart/demo.sh
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # the migration tests run an earlier commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo .ci/install-programs postgresql pgbouncer redis-server chromium
        if: contains(matrix.command, 'integration') || contains(matrix.command, 'demo')
      - run: ${{ matrix.command }}
