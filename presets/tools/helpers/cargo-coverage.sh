# shellcheck shell=bash
# Runs a command of Cargo's with coverage on, and writes lcov.info beside this file.
# `cargo llvm-cov test` would leave out the doctests, and write no report after a failed test.
export CARGO_LLVM_COV_SETUP=no
eval "$(cargo llvm-cov show-env --export-prefix)"
cargo llvm-cov clean --workspace
"$@"
code=$?
packages=()
for word in "$@"; do
  if [[ $word == --package=* ]]; then packages+=("$word"); fi
done
cargo llvm-cov report "${packages[@]}" --lcov --output-path "${0%/*}/lcov.info"
exit "$code"
