# Publishes a release when a tag such as v0.1.0 is pushed. Started by hand, it does everything but
# publish. docs/install.md shows how to run the same scripts on your own machine.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Check that the tag is the version in Cargo.toml
        if: ${{ github.ref_type == 'tag' }}
        run: packaging/version.sh "$GITHUB_REF_NAME"

  build:
    needs: version
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install Rust
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0

      - name: Build
        run: packaging/build.sh ${{ matrix.target }} target/binaries

      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.target }}
          path: target/binaries
          if-no-files-found: error

  package:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: target/binaries

      - name: Package
        run: |
          owner=$GITHUB_REPOSITORY_OWNER
          packaging/package.sh --complete \
            --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --maintainer "$owner <$GITHUB_REPOSITORY_OWNER_ID+$owner@users.noreply.github.com>" \
            target/binaries target/dist
          ruby -wc target/dist/fleet-atc.rb

      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: target/dist
          if-no-files-found: error

  install:
    needs: package
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: dist

      - name: Install with the script
        run: |
          env -i HOME="$RUNNER_TEMP" PATH=/usr/bin:/bin sh dist/install.sh --from dist
          "$RUNNER_TEMP/.local/bin/fleet-atc" --version

      - name: Install the Debian package
        if: ${{ runner.os == 'Linux' }}
        run: |
          sudo apt-get install -y --no-install-recommends ./dist/*_"$(dpkg --print-architecture)".deb
          /usr/bin/fleet-atc --version

  publish:
    needs: install
    if: ${{ github.event_name == 'push' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: dist

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --title "fleet-atc ${GITHUB_REF_NAME#v}" \
            --prerelease=${{ contains(github.ref_name, '-') }} \
            --notes "[How to install]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/docs/install.md), and
          [what has changed]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
