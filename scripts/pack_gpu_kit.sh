#!/usr/bin/env bash
# Packs BUILD/gpu-kit.tar.gz from built binaries and peers. Usage: pack_gpu_kit.sh BUILD PEERS
set -euo pipefail
scripts=$(dirname "$0")
build=$1
peers=$2
kit=$build/gpu-kit
most_bytes=50000000

rm -rf "$kit"
mkdir -p "$kit"/{bin,lib,python,tests}
install --strip -t "$kit/bin" "$build"/bin/rudajit*
install --strip -t "$kit/lib" "$peers"/cuda/bin/libggml-{base.so.1,cuda.so}
# The host compiler alone is over the kit's size, and a GPU needs none.
find "$build/lib" -name '*.so*' ! -name librudajit-clang.so -exec install -t "$kit/lib" {} +
install -T "$scripts/gpu_kit.py" "$kit/run"
cp "$scripts/run_tests.py" "$kit"
cp -r "$scripts"/../tests/{data,python} "$kit/tests"
cp -r "$scripts/../tools/bench/python" "$kit/bench"
cp -r "$scripts/../bindings/python/rudajit" "$kit/python"
cp "$build"/python/rudajit/_core.*.so "$kit/python/rudajit"
# Our module serves every Python, but nanobind's backend has a file for each. They lie side by side.
install_wheels=("$scripts/../.venv/bin/pip" install --quiet --no-deps --no-compile --only-binary=:all:)
"${install_wheels[@]}" --target "$kit/python" gguf "$peers"/wheels/fla_core-*.whl
for version in 3.11 3.12 3.13; do
  "${install_wheels[@]}" --target "$kit/$version" --python-version $version nanobind-backend==1.0.0
  cp -r "$kit/$version"/* "$kit/python"
  rm -r "${kit:?}/$version"
done

tar --exclude=__pycache__ -czf "$kit.tar.gz" -C "$build" gpu-kit
bytes=$(stat --format=%s "$kit.tar.gz")
if ((bytes >= most_bytes)); then
  echo "$kit.tar.gz takes $bytes bytes; it must stay under $most_bytes" >&2
  exit 1
fi
echo "Packed $kit.tar.gz, $((bytes / 1000000)) MB. On the GPU machine: tar -xzf gpu-kit.tar.gz && gpu-kit/run"
