name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # The Windows image has no NASM.
  AWS_LC_SYS_PREBUILT_NASM: 1

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: >-
          conda create --yes --prefix "$RUNNER_TEMP/linters" --override-channels -c conda-forge
          --file ci/linters.txt
      - run: PATH=$RUNNER_TEMP/linters/bin:$PATH ci/lint
      - run: ci/runner && ci/conformance

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2025]
    runs-on: ${{ matrix.os }}
    env:
      FLEET_CANARY_TIERS: ${{ startsWith(matrix.os, 'ubuntu') && 'ordinary,landlock,namespaces' || 'ordinary' }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - if: runner.os == 'Linux'
        run: ci/runner
      - run: ci/test --all --no-fail-fast
      - if: runner.os == 'Linux'
        run: ci/real-clis

  canary:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
        target:
          - { os: ubuntu-24.04, tier: namespaces }
          - { os: ubuntu-24.04, tier: landlock }
          - { os: ubuntu-24.04, tier: ordinary }
          - { os: windows-2025, tier: ordinary }
    runs-on: ${{ matrix.target.os }}
    env:
      NAME: report-${{ matrix.target.os }}-${{ matrix.target.tier }}-${{ matrix.shard }}
      SHARD: ${{ matrix.shard }}/2
      TIER: ${{ matrix.target.tier }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - if: runner.os == 'Linux'
        run: ci/runner
      - run: cargo build --release --locked
      - run: ci/shard "$TIER" "$SHARD" "$NAME"
      - if: ${{ failure() }}
        uses: actions/upload-artifact@v7
        with:
          name: failed-${{ env.NAME }}
          path: |
            ${{ env.NAME }}.html
            ${{ env.NAME }}.tar.gz
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.json

  report:
    needs: canary
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v8
        with: { pattern: report-*, path: shards, merge-multiple: true }
      - run: >-
          cargo run --locked -- merge shards/*.json --markdown "$GITHUB_STEP_SUMMARY"
          --html reports/report.html --json reports/report.json
          --junit reports/junit.xml --sarif reports/report.sarif
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with: { name: canary, path: reports }

  conformance:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: ci/runner && cargo install --locked --path node
      - uses: ./conformance
        with:
          adapter: conformance/adapters/fleet-node-namespaces.toml
          level: hardened
          slow: "true"
      - uses: ./conformance
        with: { adapter: conformance/example-runner/runner.toml, reports: conformance-reports/runner }
      - uses: ./conformance
        with: { sandbox: bubblewrap, reports: conformance-reports/bubblewrap }
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with: { name: conformance, path: conformance-reports }
