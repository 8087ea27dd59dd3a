#!/usr/bin/env bash
# Warms the cache for every GGUF model below a folder. It follows links, as Hugging Face's cache is made of them.
# Usage: warm_models.sh FOLDER [OPTION OF rudajit warm]...
set -euo pipefail
PATH=$PATH:$(dirname "$0"):$(dirname "$0")/../build/bin

if [[ ! -d ${1-} ]]; then
  echo "Usage: warm_models.sh FOLDER [OPTION OF rudajit warm]...${1:+ ($1 is no folder)}" >&2
  exit 2
fi
folder=$1
[[ $folder == /* ]] || folder=./$folder

# ._NAME is what macOS leaves beside a file that it copies.
mapfile -d '' models < <(find -L "$folder" -iname '*.gguf' ! -name '._*' ! -type d -print0 | sort -z)
# A folder that could not be read may hold a model.
wait $!
if [[ ${#models[@]} -eq 0 ]]; then
  echo "warm_models.sh: there is no .gguf file below $1" >&2
  exit 1
fi
exec rudajit warm "${@:2}" -- "${models[@]}"
