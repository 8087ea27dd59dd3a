#!/usr/bin/env bash
# Checks the format and the lint of every source file. Usage: lint.sh BUILD
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo "clang-format"
files '*.cpp' '*.cc' '*.hpp' '*.cuh' | xargs -0 clang-format-22 --dry-run --Werror
echo "shellcheck, ruff and mypy"
files '*.sh' .ci/run | xargs -0 shellcheck
.venv/bin/ruff format --quiet --diff
.venv/bin/ruff check --quiet
files '*.py' | xargs -0 .venv/bin/mypy --no-error-summary
echo "clang-tidy"
files '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p "$build"
