# Tests every push and pull request. A tag named v<VERSION> also becomes a release with the packages.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: debian:12
      # The test cluster makes namespaces and runs containerd, whose state cannot lie on an overlay.
      options: --init --privileged --volume /var/lib
    env:
      CCACHE_DIR: /tmp/ccache
    steps:
      - name: Install what the checkout needs
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates curl git make zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # test-upgrade builds the last release
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: make test
      - run: make lint
      - run: make test-long
      - run: make test-packages
      - run: make test-upgrade

  packages:
    name: packages (Python ${{ matrix.python }})
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13"]
    container: python:${{ matrix.python }}-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: Install the build's dependencies
        run: |
          apt-get update
          sed 's/#.*//' scripts/packages/debian-build.txt | xargs apt-get install -y --no-install-recommends
          pip install auditwheel build patchelf
      - name: Build the sdist, and the wheel from it
        run: |
          python -m build --outdir built
          auditwheel repair --plat manylinux_2_36_x86_64 --wheel-dir dist built/*.whl
      - name: Keep one sdist
        if: matrix.python == '3.12'
        run: mv built/*.tar.gz dist
      - name: Train with the wheel
        run: |
          pip install dist/*.whl
          cp tests/packages/consumer/train.py /tmp
          cd /tmp
          python -c "open('tokens.bin', 'wb').write(bytes(range(0, 243, 3)))"
          rankwise run --nproc-per-node 2 train.py tokens.bin | grep '2 ranks learnt 3$'
          python train.py tokens.bin 2 | grep '2 ranks learnt 3$'
      - uses: actions/upload-artifact@v4
        with:
          name: python-${{ matrix.python }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: [test, packages]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(cat VERSION)"
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Package the chart
        run: helm package charts/rankwise --destination dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
