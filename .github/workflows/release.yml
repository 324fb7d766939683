# A tag such as v0.1.0 publishes the binaries, the image and the chart. A run by hand builds them and publishes nothing.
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
  chart:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.names.outputs.image }}
      version: ${{ steps.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: names
        run: |
          version=$(make --silent version)
          if [[ $GITHUB_EVENT_NAME == push && $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml has version $version"
            exit 1
          fi
          printf '%s\n' "version=$version" "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - run: make dist-chart IMAGE="$IMAGE"
        env:
          IMAGE: ${{ steps.names.outputs.image }}
      - uses: actions/upload-artifact@v4
        with:
          name: files-chart
          path: target/dist/
          if-no-files-found: error

  binary:
    needs: chart
    strategy:
      matrix:
        # The oldest Ubuntu, since a binary needs the glibc that it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the Rust version of Cargo.toml
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          rustup default "$rust"
      - run: make dist
      - name: Start what was packed
        run: |
          tar -xzf target/dist/*.tar.gz -C "$RUNNER_TEMP" --strip-components 1
          cd "$RUNNER_TEMP"
          ./stowd serve >/dev/null &
          for _ in {1..30}; do ./stowd health --local 9000 && break; sleep 1; done
          ./stowd health --local 9000
          kill $!
      - uses: actions/upload-artifact@v4
        with:
          name: files-${{ matrix.runner }}
          path: target/dist/
          if-no-files-found: error

  image:
    needs: chart
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
      TAG: ${{ needs.chart.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make dist-image
      - name: Start it as another user, with a read-only root
        run: |
          docker run --detach --name stowd --user 1234:1234 --read-only --cap-drop ALL "stowd:$TAG"
          for _ in {1..30}; do docker exec stowd stowd health --local 9000 && break; sleep 1; done
          docker exec stowd stowd health --local 9000
      - run: docker save --output "image-$ARCH.tar" "stowd:$TAG"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.arch }}
          path: image-${{ matrix.arch }}.tar
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: [chart, binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      IMAGE: ${{ needs.chart.outputs.image }}
      TAG: ${{ needs.chart.outputs.version }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: "*"
          merge-multiple: true
      - name: Check the files
        run: |
          cat ./*.sha256 >SHA256SUMS
          sha256sum --check SHA256SUMS
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "image-$arch.tar"
            docker tag "stowd:$TAG" "$IMAGE:$TAG-$arch"
            docker push "$IMAGE:$TAG-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$TAG" "$IMAGE:$TAG-amd64" "$IMAGE:$TAG-arm64"
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "stowd-$TAG.tgz" "oci://${IMAGE%/*}/charts"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes stowd-*.tar.gz stowd-*.tgz SHA256SUMS
