# Each target records in a job of its own, and one last job judges them all.
# No job writes a golden. To accept what a run found, download its recordings and run
#   isoarch judge recordings --accept
name: isoarch

on:
  push:
    branches: [main, master]
  pull_request:

permissions:
  contents: read

env:
  ISOARCH_CACHE: .isoarch-cache

jobs:
  record:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      fail-fast: false
      matrix:
        target: [x86_64, ppc64le]
    steps:
      - name: Install system packages
        run: apt-get update && apt-get install -y --no-install-recommends ca-certificates g++ git python3-venv
      - uses: actions/checkout@v5
      - uses: actions/cache@v5
        with:
          path: .isoarch-cache/targets
          key: isoarch-${{ matrix.target }}-${{ hashFiles('arch_profiles/**', 'pyproject.toml', 'isoarch.toml') }}
      - name: Install the project
        run: python3 -m venv .venv && .venv/bin/pip install -e .
      - name: Record
        env:
          TARGET: ${{ matrix.target }}
        # Status 1 is a difference, which is for the last job to report.
        run: .venv/bin/isoarch run-matrix --arch "$TARGET" --record recordings || [ $? -eq 1 ]
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: recording-${{ matrix.target }}
          path: recordings

  judge:
    # It runs even after a failed job, and fails if a required target left no recording.
    needs: record
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - name: Install system packages
        run: apt-get update && apt-get install -y --no-install-recommends ca-certificates g++ git python3-venv
      - uses: actions/checkout@v5
      - name: Install the project
        run: python3 -m venv .venv && .venv/bin/pip install -e .
      # After the project, or setuptools might take this folder for one of its packages.
      - uses: actions/download-artifact@v7
        with:
          pattern: recording-*
          path: recordings
      - name: Judge
        run: >-
          .venv/bin/isoarch judge recordings --annotations --markdown "$GITHUB_STEP_SUMMARY"
          --junit report/junit.xml --html report/index.html
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
