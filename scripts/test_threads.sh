#!/usr/bin/env bash
# Runs the tests that use many threads under ThreadSanitizer, from C++ and from Python. Usage: test_threads.sh BUILD
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1
export TSAN_OPTIONS="suppressions=$PWD/tests/thread_sanitizer.supp"
export RUDAJIT_CACHE_DIR=$PWD/$build/test-cache
runtime=$(c++ -print-file-name=libtsan.so)
flags=(-DRUDAJIT_SANITIZE=thread -DRUDAJIT_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python")

scripts/setup.sh python
scripts/setup.sh test
make --no-print-directory test-cpp BUILD="$build" CMAKE_FLAGS="${flags[*]}" TESTS='*thread*'
cmake --build "$build" --target _core
# The sanitizer cannot follow the threads of NumPy's BLAS, which computes the expected values.
OPENBLAS_NUM_THREADS=1 LD_PRELOAD=$runtime PYTHONPATH=$build/python \
  .venv/bin/python -m pytest --quiet tests/python/test_process.py -k eight_threads
