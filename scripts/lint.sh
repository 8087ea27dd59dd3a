#!/usr/bin/env bash
# Checks the format and the lint of every source file. Usage: lint.sh BUILD
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }
tidy() { xargs -0 -I {} -P "$(nproc)" clang-tidy-22 --quiet "$@"; }

echo "clang-format"
files '*.c' '*.h' '*.cpp' '*.cc' '*.hpp' '*.cuh' | xargs -0 clang-format-22 --dry-run --Werror
echo "shellcheck, ruff and mypy"
files '*.sh' .ci/run | xargs -0 shellcheck
.venv/bin/ruff format --quiet --diff
.venv/bin/ruff check --quiet
# The built package has the stubs of the compiled module beside the sources.
files '*.py' ':!tests' ':!bindings/python' | MYPYPATH=$build/python xargs -0 .venv/bin/mypy --no-error-summary "$build/python/rudajit" &
mypy=$!
echo "clang-tidy on the templates"
# Each kernel is checked as its default variant: CUDA ones as the simulator compiles them.
# Kernels index with 32 bits on purpose, and take the names that CUDA gives its built-ins.
kernel_checks=-bugprone-implicit-widening-of-multiplication-result,-bugprone-reserved-identifier
mkdir -p "$build/lint"
"$build/bin/rudajit" kernels | sed -n 's/^\([a-z0-9_]*\) (\(cpu\|cuda\)).*/\1 \2/p' | while read -r kernel device; do
  [[ $device == cpu ]] && target=x86-64-v4-vnni || target=sim:sm_90
  "$build/bin/rudajit" emit "$kernel" --target "$target" >"$build/lint/$device-$kernel.cpp"
  printf '%s\0' "$build/lint/$device-$kernel.cpp"
done | tidy --config-file=.clang-tidy --checks="$kernel_checks" {} -- -std=c++20 -Itemplates -target x86_64-linux-gnu -march=icelake-server
echo "clang-tidy on the rest"
files '*.cpp' ':!examples' | tidy -p "$build" {}
files 'examples/*.cpp' | tidy {} -- -std=c++20 -Iruntime/include
files '*.c' | tidy {} -- -Iruntime/include -Ibindings/c/include
wait $mypy
