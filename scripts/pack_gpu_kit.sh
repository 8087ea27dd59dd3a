#!/usr/bin/env bash
# Packs BUILD/gpu-kit.tar.gz from built binaries and peers. Usage: pack_gpu_kit.sh BUILD PEERS
set -euo pipefail
scripts=$(dirname "$0")
build=$1
peers=$2
kit=$build/gpu-kit
most_bytes=50000000

rm -rf "$kit"
mkdir -p "$kit"/{bin,lib,wheels}
install --strip -t "$kit/bin" "$build"/bin/rudajit*
install --strip -t "$kit/lib" "$peers"/cuda/bin/libggml-{base.so.1,cuda.so}
# The host compiler alone is over the kit's size, and a GPU needs none.
find "$build/lib" -name '*.so*' ! -name librudajit-clang.so -exec install -t "$kit/lib" {} +
install -T "$scripts/gpu_kit.py" "$kit/run"
cp "$scripts/run_tests.py" "$kit"
cp "$peers"/wheels/fla_core-*.whl "$kit/wheels"
mkdir -p "$kit/tests"
cp -r "$scripts/../tests/data" "$kit/tests"

tar -czf "$kit.tar.gz" -C "$build" gpu-kit
bytes=$(stat --format=%s "$kit.tar.gz")
if ((bytes >= most_bytes)); then
  echo "$kit.tar.gz takes $bytes bytes; it must stay under $most_bytes" >&2
  exit 1
fi
echo "Packed $kit.tar.gz, $((bytes / 1000000)) MB. On the GPU machine: tar -xzf gpu-kit.tar.gz && gpu-kit/run"
