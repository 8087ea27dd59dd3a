#!/usr/bin/env bash
# Fuzzes the GGUF header reader under libFuzzer and the sanitizers. Usage: fuzz.sh BUILD [LIBFUZZER_OPTION]...
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$1/fuzz
mkdir -p "$folder/corpus"
cp tests/data/formats-{le,be}.gguf "$folder/corpus"
clang++-22 -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -DFMT_HEADER_ONLY \
  -I. -Iruntime/include -Itemplates tests/runtime/gguf/fuzzer.cc runtime/gguf/{header,metadata}.cpp runtime/format.cpp \
  -o "$folder/fuzzer"
"$folder/fuzzer" -max_total_time=60 -verbosity=0 -print_final_stats=1 -artifact_prefix="$folder/" "${@:2}" "$folder/corpus"
