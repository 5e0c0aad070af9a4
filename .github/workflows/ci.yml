name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: >-
          conda create --yes --prefix "$RUNNER_TEMP/linters" --override-channels -c conda-forge
          actionlint cargo-deny mypy
      - run: PATH=$PATH:$RUNNER_TEMP/linters/bin ci/lint

  # Ubuntu 22.04 allows the user namespaces that bubblewrap needs; 24.04 by default does not.
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-2022]
    runs-on: ${{ matrix.os }}
    env:
      AWS_LC_SYS_PREBUILT_NASM: 1
      FLEET_CANARY_TIERS: ${{ startsWith(matrix.os, 'ubuntu') && 'ordinary,landlock,namespaces' || 'ordinary' }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - if: runner.os == 'Linux'
        run: ci/install bubblewrap
      - run: ci/test
      - if: runner.os == 'Linux'
        run: ci/real-clis

  canary:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
        target:
          - { os: ubuntu-22.04, tier: namespaces }
          - { os: ubuntu-22.04, tier: landlock }
          - { os: ubuntu-22.04, tier: ordinary }
          - { os: windows-2022, tier: ordinary }
    runs-on: ${{ matrix.target.os }}
    env:
      AWS_LC_SYS_PREBUILT_NASM: 1
      NAME: report-${{ matrix.target.os }}-${{ matrix.target.tier }}-${{ matrix.shard }}
      SHARD: ${{ matrix.shard }}/2
      TIER: ${{ matrix.target.tier }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - if: runner.os == 'Linux'
        run: ci/install bubblewrap
      - run: cargo run --release --locked -- --containment "$TIER" --shard "$SHARD" --json "$NAME.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.json

  report:
    needs: canary
    if: ${{ !cancelled() }}
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v4
        with: { pattern: report-*, path: shards, merge-multiple: true }
      - run: >-
          cargo run --locked -- merge shards/*.json --markdown "$GITHUB_STEP_SUMMARY"
          --html reports/report.html --json reports/report.json
          --junit reports/junit.xml --sarif reports/report.sarif
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: { name: canary, path: reports }

  conformance:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: ci/install bubblewrap && cargo install --locked --path node
      - uses: ./conformance
        with:
          adapter: conformance/adapters/fleet-node-namespaces.toml
          level: hardened
          slow: "true"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: { name: conformance, path: conformance-reports }
