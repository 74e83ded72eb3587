name: Release

on:
  push:
    tags: ["airflow-provider-cian-v*", "dagrun-proxy-v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # the migration tests run an earlier commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo .ci/install-programs postgresql pgbouncer
      # Refuses a tag that is not the package's version.
      - run: ./nox -s release -- "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  # A job of its own, so that no test or dependency runs with the right to publish.
  publish:
    needs: [ci, build]
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
