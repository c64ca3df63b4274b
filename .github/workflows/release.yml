# A tag v1.2.3 builds, tests and publishes. A run started by hand stops before publishing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: pipx run build --sdist
      - name: The tag names this version
        if: github.ref_type == 'tag'
        run: test -f "dist/cmarkov-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-source
          path: dist/*.tar.gz

  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v6
        with:
          name: dist-source
      - run: python -m pip install "cibuildwheel==4.4.0"
      - name: Build from the sdist, audit and test
        run: python -m cibuildwheel --output-dir wheelhouse cmarkov-*.tar.gz
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.os }}
          path: wheelhouse/*.whl

  publish:
    if: github.event_name == 'push'
    needs: [test, wheels]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # trusted publishing: no token is stored
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
