name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  one-file:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/build-binary
      - name: Check that it reads a dump and a process
        run: |
          status=0
          dist/triage samples/dumps/lock-order.gdb.txt > report.txt || status=$?
          test "$status" = 1
          grep lock-order report.txt
          sudo dist/triage doctor
      - run: mv dist/triage "dist/triage-linux-$(uname -m)"
      - uses: actions/upload-artifact@v4
        with:
          name: one-file-${{ matrix.runner }}
          path: dist/

  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install . ziglang
      - run: python -m scripts.build_wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [one-file, wheel]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - working-directory: dist
        run: sha256sum -- * > ../SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
