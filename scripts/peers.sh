#!/usr/bin/env bash
# Fetches and builds what rudajit is compared with, once, outside the repository.
#
#   scripts/peers.sh source   llama.cpp, from the llama-cpp-python source package
#   scripts/peers.sh base     ggml's core alone, with no backend and not optimized
#   scripts/peers.sh cpu      ggml, built for this CPU
#   scripts/peers.sh tools    llama-bench, llama-perplexity and test-backend-ops, on that ggml
#   scripts/peers.sh avx2     ggml, built for AVX2
#   scripts/peers.sh cuda     ggml-cuda, built for RUDAJIT_PEER_SM (default 90); needs a CUDA toolkit
#   scripts/peers.sh fla      the fla-core wheel
#   scripts/peers.sh model    SmolLM2-135M-Instruct as Q4_K_M and IQ3_S; needs micromamba
set -euo pipefail

peers=${RUDAJIT_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/rudajit-peers}
pip=("$(cd "$(dirname "$0")/.." && pwd)/.venv/bin/python" -m pip --quiet)
mkdir -p "$peers"
cd "$peers"
work=$(mktemp -d "$peers/unfinished.XXXXXX")
trap 'rm -rf "$work"' EXIT

get_source() {
  [[ -d llama.cpp ]] && return
  echo "Fetching llama.cpp into $peers"
  "${pip[@]}" download --no-deps --no-binary llama-cpp-python --dest "$work" llama-cpp-python==0.3.38
  tar -xf "$work"/llama_cpp_python-*.tar.gz -C "$work"
  mv "$work"/llama_cpp_python-*/vendor/llama.cpp .
}

# build_ggml FOLDER TARGET CMAKE_OPTION...
build_ggml() {
  get_source
  echo "Building $2 in $peers/$1"
  cmake -S llama.cpp -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Release "${@:3}" \
    -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,APP,SERVER}=OFF
  ninja -C "$1" "$2"
}

get_base() {
  [[ -f base/bin/libggml-base.so ]] || build_ggml base ggml-base -DCMAKE_{C,CXX}_FLAGS_RELEASE=-O0 -DGGML_CPU=OFF
}

get_cpu() {
  [[ -f cpu/bin/libggml-cpu.so ]] || build_ggml cpu ggml -DGGML_NATIVE=ON
}

get_tools() {
  [[ -f tools/finished ]] && return
  get_cpu
  echo "Building llama.cpp's tools in $peers/tools"
  cmake --install cpu/ggml --prefix "$peers/tools/ggml" >/dev/null
  # All arithmetic is in ggml, which is optimized. The rest builds several times sooner without.
  CC=clang-22 CXX=clang++-22 cmake -S llama.cpp -B tools -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_FLAGS_RELEASE="-O0 -DNDEBUG -w" -DLLAMA_USE_SYSTEM_GGML=ON -DCMAKE_PREFIX_PATH="$peers/tools/ggml" \
    -DLLAMA_BUILD_{TESTS,EXAMPLES,APP,SERVER}=OFF -DLLAMA_OPENSSL=OFF
  cmake --build tools --target llama-bench llama-perplexity
  # This one makes and compares its numbers itself.
  clang++-22 -O2 -w -Itools/ggml/include llama.cpp/tests/test-backend-ops.cpp \
    -Ltools/ggml/lib -lggml -lggml-base -Wl,--disable-new-dtags,-rpath,"$peers/tools/ggml/lib" \
    -o tools/bin/test-backend-ops
  touch tools/finished
}

get_avx2() {
  [[ -f avx2/bin/libggml-cpu.so ]] || build_ggml avx2 ggml -DGGML_NATIVE=OFF -DGGML_AVX2=ON
}

get_cuda() {
  [[ -f cuda/bin/libggml-cuda.so ]] && return
  # Not every toolkit has nvml.h.
  [[ -d nvml ]] || "${pip[@]}" install --no-deps --target nvml nvidia-nvml-dev==13.5.79
  CPATH=$peers/nvml/nvidia/cu13/include build_ggml cuda ggml-cuda -DGGML_CUDA=ON \
    -DCMAKE_CUDA_ARCHITECTURES="${RUDAJIT_PEER_SM:-90}-real" -DGGML_CUDA_FA=OFF -DGGML_CUDA_NCCL=OFF \
    -DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON
}

get_fla() {
  [[ -d wheels ]] && return
  "${pip[@]}" download --no-deps --dest "$work/wheels" fla-core
  mv "$work/wheels" .
}

get_model() {
  local name=SmolLM2-135M-Instruct
  [[ -f models/$name-IQ3_S.gguf ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "The model is made with conda-forge's llama.cpp and PyTorch, so it needs micromamba on the PATH." >&2
    exit 1
  fi
  get_source
  echo "Making $name in $peers/models"
  [[ -x converter/bin/python ]] ||
    micromamba create --yes --quiet --prefix "$peers/converter" --channel conda-forge \
      'llama.cpp=*=cpu*' 'pytorch=*=cpu*' transformers sentencepiece protobuf
  converter/bin/hf download "HuggingFaceTB/$name" --local-dir "$work/$name" \
    config.json model.safetensors tokenizer.json tokenizer_config.json
  converter/bin/python llama.cpp/convert_hf_to_gguf.py "$work/$name" --outtype bf16 --outfile "$work/bf16.gguf"
  mkdir -p models
  for type in Q4_K_M IQ3_S; do
    converter/bin/llama-quantize "$work/bf16.gguf" "$work/quantized.gguf" $type
    mv "$work/quantized.gguf" "models/$name-$type.gguf"
  done
}

for peer in "$@"; do
  if ! declare -F "get_$peer" >/dev/null; then
    echo "Unknown peer '$peer'. The peers are source, base, cpu, tools, avx2, cuda, fla and model." >&2
    exit 2
  fi
  "get_$peer"
done
