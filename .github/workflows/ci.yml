name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    name: Tests on Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: tool/check

  macos:
    name: Build on macOS
    runs-on: macos-14
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - name: Install the dependencies
        run: tool/install_packages build
      - run: cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH="$(brew --prefix)" -DHUSK_BUILD_TESTS=OFF
      - run: cmake --build build
      - run: build/husk --version

  windows:
    name: Build on Windows
    runs-on: windows-2022
    timeout-minutes: 30
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - uses: actions/checkout@v4
      - uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          pacboy: >-
            gcc:p cmake:p ninja:p zlib:p jansson:p protobuf:p protobuf-c:p libutf8proc:p xxhash:p
            opencl-headers:p opencl-icd:p libjpeg-turbo:p libpng:p cmocka:p
      - run: cmake -S . -B build -G Ninja -DHUSK_USE_CSV=OFF -DHUSK_USE_MPI=OFF
      - run: cmake --build build --target husk husk_shared test_system
      - run: build/husk --version
      - run: build/test_system
