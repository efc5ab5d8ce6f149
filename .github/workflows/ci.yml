name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # Ubuntu's own browser packages are snaps.
      KEEPWELL_TEST_CHROMIUM: /usr/bin/google-chrome
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the CPU build of torch, which is gigabytes smaller
        run: python -m venv .venv && pipx run uv pip install -p .venv --torch-backend cpu -c constraints.txt torch
      - run: bash .ci/run
