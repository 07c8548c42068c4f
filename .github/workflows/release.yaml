# A tag such as v0.2.0 publishes the image, the chart and the binaries. docs/contributing.md lists the settings that it needs.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.REGISTRY }}/volumeguard
  REGISTRY: ${{ vars.REGISTRY }}
defaults:
  run:
    shell: bash
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: The tag, the crate and the chart have one version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/volumeguard/Chart.yaml
          grep -Fx "appVersion: \"$version\"" charts/volumeguard/Chart.yaml
          test -n "$REGISTRY"
      - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - run: .ci/run
      - run: .ci/extended

  image:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH" .
      - run: docker run --rm --read-only "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH" --version
      - run: docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - run: docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"

  binary:
    needs: check
    strategy:
      matrix:
        include:
          # The Linux binaries are static, so they run with any C library.
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y musl-tools && echo CC=musl-gcc >>"$GITHUB_ENV"
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET"
      - run: cargo +1.95 build --release --locked --target "$TARGET"
      - run: tar -czf "volumeguard-$GITHUB_REF_NAME-$TARGET.tar.gz" LICENSE -C "target/$TARGET/release" volumeguard
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: volumeguard-*.tar.gz
          if-no-files-found: error

  publish:
    needs: [image, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Log in
        run: |
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - name: One image for both architectures
        run: |
          image=$IMAGE:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: The chart, with that image as its default
        run: |
          sed -i "s|^  repository: .*|  repository: $IMAGE|" charts/volumeguard/values.yaml
          helm package charts/volumeguard --destination dist
          helm push "dist/volumeguard-${GITHUB_REF_NAME#v}.tgz" "oci://$REGISTRY/charts"
      - name: The binaries and their checksums
        run: |
          cp crds/volumepolicies.yaml dist/
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
