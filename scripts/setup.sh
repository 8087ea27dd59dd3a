#!/usr/bin/env bash
# Installs what is missing on Debian, and says so. It needs no GPU and no CUDA toolkit.
#
#   scripts/setup.sh          to build
#   scripts/setup.sh qemu     also to test the C++, which runs kernels for other CPUs
#   scripts/setup.sh python   also to build the Python package
#   scripts/setup.sh test     also to test it, with PyTorch and the other references
#   scripts/setup.sh bench    also to make the benchmarks' models and plots
#   scripts/setup.sh lint     also the formatters and linters
#   scripts/setup.sh fuzz     also libFuzzer
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  ca-certificates ccache cmake g++ libgomp1 make ninja-build pkgconf python3 python3-venv
  clang-22 libclang-22-dev libpolly-22-dev lld-22 llvm-22-dev libzstd-dev zlib1g-dev
  doctest-dev libboost-context-dev libcli11-dev libfmt-dev libspdlog-dev libtomlplusplus-dev libxxhash-dev
  nlohmann-json3-dev
)
to_build=(nanobind==3.1.0 nanobind-backend==1.0.0 scikit-build-core==1.2.1 numpy ml_dtypes)
to_bench=(gguf==0.19.0 matplotlib)
to_test=("${to_bench[@]}" accelerate markdown-it-py mpmath numba pytest pytest-xdist scipy torch==2.16.0 transformers==5.27.1)
wheels=()
case ${1:-} in
  qemu) packages+=(qemu-user) ;;
  python) packages+=(python3-dev) wheels=("${to_build[@]}") ;;
  bench) packages+=(time) wheels=("${to_bench[@]}") ;;
  test) packages+=(git time) wheels=("${to_test[@]}") ;;
  lint)
    packages+=(clang-format-22 clang-tidy-22 git libomp-22-dev shellcheck)
    wheels=("${to_test[@]}" ruff==0.17.8 mypy==2.5.0)
    ;;
  fuzz) packages+=(libclang-rt-22-dev) ;;
esac

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. The build needs the likes of: ${packages[*]}"
    return
  fi
  local package missing=() as_root=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update --quiet
  if ! apt-cache show clang-22 &>/dev/null; then
    echo "No source of apt's has Clang and LLVM 22. Add one, and run this again. For Debian 12, that is" >&2
    echo "  deb http://deb.debian.org/debian-security bookworm-security main" >&2
    echo "in /etc/apt/sources.list. For Ubuntu, see https://apt.llvm.org." >&2
    exit 1
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
}

# CUDA 13.0 makes cubins that every driver from 580 on loads.
install_cuda_wheels() {
  [[ -f ${CUDA_HOME:-/usr/local/cuda}/include/nvrtc.h || -f /opt/cuda/include/nvrtc.h || -d .cache/cuda ]] && return
  echo "There is no CUDA toolkit. Installing NVRTC and the driver's headers from NVIDIA's wheels into .cache/cuda"
  .venv/bin/python -m pip install --quiet --no-deps --target .cache/cuda \
    nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96
}

install_packages
if [[ ! -x .venv/bin/pip ]]; then
  echo "Making a Python environment in .venv"
  python3 -m venv .venv
fi
install_cuda_wheels
if ((${#wheels[@]} > 0)); then
  echo "Python packages in .venv: ${wheels[*]}"
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile "${wheels[@]}"
fi
