name: test

on:
  push:
    branches: [main]
  pull_request:

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install nvcc, to compile the CUDA kernels
        run: sudo apt-get update && sudo apt-get install -y --no-install-recommends nvidia-cuda-toolkit g++-12
      - run: make test
        env:
          ENGAGE_CUDA: "1"
          CUDAHOSTCXX: g++-12
