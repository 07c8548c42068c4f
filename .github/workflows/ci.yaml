name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    name: .ci/${{ matrix.script }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        script: [run, extended]
    env:
      # Incremental state is large, and of no use after a checkout.
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: ~/.cache/volumeguard
          key: tools-${{ matrix.script }}-${{ hashFiles('scripts/*', '.ci/*') }}
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: cargo-${{ matrix.script }}-1.95-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
          restore-keys: cargo-${{ matrix.script }}-1.95-
      - run: .ci/${{ matrix.script }}
