#!/usr/bin/env bash
# Makes a new, read-only cache folder that holds all that the inputs need, for RUDAJIT_CACHE_PATH. The folder appears
# only when it is complete and checked. After a failure or Ctrl-C, the same command goes on in OUTPUT.partial.
set -euo pipefail
tools=$(dirname "$0")
PATH=$PATH:$tools:$tools/../build/bin

refuse() {
  echo "make_deployable.sh: $1" >&2
  echo "Usage: make_deployable.sh OUTPUT [--tuned-from CACHE] [FOLDER OF MODELS] [ARGUMENT OF rudajit warm]..." >&2
  exit 2
}

[[ $# -ge 2 && -n $1 && $1 != -* ]] || refuse "name a new folder, and the models or manifests"
output=$(realpath --canonicalize-missing --no-symlinks "$1")
shift
[[ ! -e $output && ! -L $output ]] || refuse "$output exists; name a new folder"

tuned=()
if [[ $1 == --tuned-from ]]; then
  [[ $# -ge 3 && -d $2 ]] || refuse "--tuned-from takes a cache folder, before the models or manifests"
  tuned=("$(realpath -- "$2")"/*.rjt)
  [[ -e ${tuned[0]} ]] || refuse "$2 holds no tuned plans"
  shift 2
fi
# `rudajit warm` succeeds with --help, and takes its sample model for want of another. Neither makes a cache to ship.
has_input=false
for argument; do
  [[ $argument != -h && $argument != --help ]] || refuse "see \`rudajit warm --help\` for its arguments"
  [[ ! -e $argument && $argument != @(*.gguf*|--manifest*|--kernel*) ]] || has_input=true
done
$has_input || refuse "name the models or manifests"
warm=(rudajit warm)
[[ ! -d $1 ]] || warm=("$tools/warm_models.sh")

# What another cache holds would count as found, and be missing from this one.
unset RUDAJIT_CACHE_PATH
export RUDAJIT_CACHE_DIR=$output.partial RUDAJIT_CACHE_SIZE=1T
umask 022
mkdir -p "$RUDAJIT_CACHE_DIR"
[[ ${#tuned[@]} -eq 0 ]] || install -m 644 -t "$RUDAJIT_CACHE_DIR" "${tuned[@]}"

# Named again, so that a --cache-dir among the arguments is refused.
"${warm[@]}" "$@" --cache-dir "$RUDAJIT_CACHE_DIR"
rudajit cache prune >/dev/null
rudajit cache verify >&2
mv --no-target-directory "$RUDAJIT_CACHE_DIR" "$output"
chmod -R a+rX,a-w "$output"
echo "Serve with: RUDAJIT_CACHE_PATH=$output RUDAJIT_COMPILE=never" >&2
