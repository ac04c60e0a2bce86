# Builds the files of a release from a tag, and attaches them to a draft. See docs/releasing.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  # The workspace's rust-version.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  check:
    uses: ./.github/workflows/check.yml

  chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # `make lint` holds appVersion to the workspace's version.
      - name: Check that the tag is the chart's version
        run: |
          for key in version appVersion; do
            grep -qxF "$key: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml ||
              { echo "The chart's $key is not ${GITHUB_REF_NAME#v}." >&2; exit 1; }
          done
      - run: helm package deploy/chart --destination release
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: release/
          if-no-files-found: error

  # One job for each architecture, since both builds write dist/bin.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - {cpu: x86_64, platform: amd64}
          - {cpu: aarch64, platform: arm64}
    env:
      CPU: ${{ matrix.cpu }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$CPU-unknown-linux-gnu"
      - run: make image ARCH="$CPU"
      - name: Gather the images and pack the binaries
        run: |
          mkdir release
          cp dist/*-"$PLATFORM".tar release/
          cp LICENSE dist/bin/
          tar --create --gzip --owner=0 --group=0 --directory dist/bin \
            --file "release/ferrule-${GITHUB_REF_NAME#v}-linux-$PLATFORM.tar.gz" \
            ferrule multus sriov sriovdp whereabouts hwtests LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: release/
          if-no-files-found: error

  draft:
    needs: [check, chart, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    defaults:
      run:
        working-directory: release
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: release
          merge-multiple: true
      - run: sha256sum -- ferrule-* >SHA256SUMS
      - name: Attach the files to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes \
            --title "Ferrule ${GITHUB_REF_NAME#v}" ferrule-* SHA256SUMS
