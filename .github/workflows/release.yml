name: Release

on:
  push:
    tags: ["v[0-9]+.*"]

permissions:
  contents: write

env:
  GH_TOKEN: ${{ github.token }}
  GH_REPO: ${{ github.repository }}

jobs:
  draft:
    runs-on: ubuntu-24.04
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md."

  build:
    needs: draft
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y musl-tools
      - name: Build, and make the completions and the manual page
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --release --locked --bin appctl --target "$TARGET"
          packaging/extras "target/$TARGET/release/appctl" .
      - uses: taiki-e/upload-rust-binary-action@v1
        with:
          bin: appctl
          target: ${{ matrix.target }}
          build-tool: cargo
          include: LICENSE,README.md,appctl.1,completions
          leading-dir: true
          checksum: sha256
          token: ${{ github.token }}
      - name: Add the container image
        if: runner.os == 'Linux'
        run: |
          image=appctl-$TARGET.image.tar
          packaging/image "target/$TARGET/release/appctl" "$image"
          sha256sum "$image" >"$image.sha256"
          gh release upload "$GITHUB_REF_NAME" "$image" "$image.sha256"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - run: gh release edit "$GITHUB_REF_NAME" --draft=false
