#!/usr/bin/env bash
# Fuzzes the readers of files under libFuzzer and the sanitizers, each for a minute unless -max_total_time says more.
# Usage: fuzz.sh BUILD [gguf|entry|manifest]... [LIBFUZZER_OPTION]...
# The manifest's target takes from BUILD the objects of the library that read no input, so build that first.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1
shift
readers=()
while [[ $# -gt 0 && $1 != -* ]]; do
  readers+=("$1")
  shift
done
[[ ${#readers[@]} -gt 0 ]] || readers=(gguf entry manifest)

compile=(clang++-22 -std=c++20 -O1 -g1 "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all
  -DFMT_HEADER_ONLY -I. -Iruntime/include -Itemplates -I"$build/generated")

# Each of these three fills the corpus, and names the sources to instrument and what else to link.
gguf() {
  cp tests/data/formats-{le,be}.gguf "$folder/corpus"
  sources=(tests/runtime/gguf/fuzzer.cc runtime/gguf/{header,metadata}.cpp runtime/format.cpp)
  others=()
}

entry() {
  printf '6:object\n4:\177ELF\n6:target\n5:sm_90\n' >"$folder/corpus/fields"
  printf '%032d.rjk.12.tmp' 0 >"$folder/corpus/name"
  sources=(tests/cache/fuzzer.cc cache/{entry,file,key}.cpp)
  others=(-lxxhash)
}

manifest() {
  # Each table of each example in the docs.
  awk -v corpus="$folder/corpus" '/^```/ { toml = /^```toml/; next }
                                  toml && /^\[\[/ { ++count }
                                  toml { print > (corpus "/example" count) }' docs/*.md
  mapfile -t sources < <(git grep -l 'ManifestEntry' -- 'runtime/ops/*.cpp')
  sources+=(tests/runtime/manifest/fuzzer.cc runtime/manifest/{entry,manifest,table}.cpp codegen/{expression,variant}.cpp)
  local objects=$build/CMakeFiles/rudajit-objects.dir
  others=("$objects/embedded_templates.cpp.o" -lboost_context -lxxhash -l:libgomp.so.1)
  while read -r source; do
    [[ " ${sources[*]} " == *" $source "* ]] || others+=("$objects/$source.o")
  done < <(git ls-files 'cache/*.cpp' 'codegen/*.cpp' 'runtime/*.cpp' ':!*/module.cpp')
}

for reader in "${readers[@]}"; do
  folder=$build/fuzz/$reader
  case $reader in
    gguf | entry | manifest) mkdir -p "$folder/corpus" && "$reader" ;;
    *) echo "fuzz.sh: \"$reader\" is none of gguf, entry, manifest" >&2 && exit 2 ;;
  esac
  echo "fuzzing the $reader reader"
  for source in "${sources[@]}"; do
    others=("$folder/${source//\//-}.o" "${others[@]}")
    ccache "${compile[@]}" -c "$source" -o "${others[0]}"
  done
  "${compile[@]}" "${others[@]}" -o "$folder/fuzzer"
  RUDAJIT_CACHE_DIR=$folder/cache "$folder/fuzzer" -max_total_time=60 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$folder/" "$@" "$folder/corpus"
done
