# Builds the files of a release with cibuildwheel, and publishes nothing. This workflow has not been
# run: the tested route is .ci/release.
name: release

on: workflow_dispatch

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Fetch nvcc
        run: micromamba create -y -p "$RUNNER_TEMP/cuda" -c conda-forge cuda-nvcc-impl=12.9
      - name: Build the source distribution
        run: pipx run build --sdist
      - name: Build the wheels from it
        run: CUDACXX="/host$RUNNER_TEMP/cuda/bin/nvcc" pipx run cibuildwheel --output-dir dist dist/*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
