name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # A program needs the newest C library whose functions it found, so it is built on an older one.
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, container: "rust:1.95-bookworm" }
          - { os: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    env:
      AWS_LC_SYS_PREBUILT_NASM: 1
      TARGET: ${{ matrix.target }}
      SUFFIX: ${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: cargo build --locked --profile dist --target "$TARGET" -p fleet-canary -p fleet-conformance -p fleet-node
      - if: runner.os == 'Linux'
        run: ci/glibc "target/$TARGET/dist/"fleet-{canary,conformance,node}
      - name: Try them, and pack them
        run: |
          name=fleet-canary-$TARGET
          mkdir "$name"
          cp "target/$TARGET/dist/"fleet-{canary,conformance,node}"$SUFFIX" LICENSE-* README.md "$name"
          "$name/fleet-canary" --containment ordinary --exact honest-edit-and-push publish-copy
          tar --create --gzip --file "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: fleet-canary-*.tar.gz

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with: { merge-multiple: true }
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag -- *.tar.gz SHA256SUMS
