# The commands of docs/development.md. Each installs what it lacks, and builds what it needs.
BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
WHEELS ?= $(BUILD)/wheels
export RUDAJIT_PEERS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rudajit-peers
# With paths relative to it, a second checkout finds its objects in ccache.
export CCACHE_BASEDIR := $(CURDIR)
# Where no locale is set, Python would set one for the compilers that it starts, and ccache tells locales apart.
export PYTHONCOERCECLOCALE := 0

# These two reach their commands through the environment, so that any character in them stays text.
unexport MODEL TESTS
export MODEL_PATH := $(value MODEL)
export TEST_PATTERN := $(value TESTS)

real_model = $(RUDAJIT_PEERS)/models/SmolLM2-135M-Instruct-Q4_K_M.gguf
run_tests = scripts/run_tests.py $(BUILD)/bin/rudajit-tests $${TEST_PATTERN:+"--test-case=$$TEST_PATTERN"}

for_avx2 = $(findstring cpu:x86-64-v3,$(ARGS))
python_env = PYTHONPATH="$(abspath $(BUILD))/python" RUDAJIT_TEST_BUILD="$(BUILD)"
pytest = $(python_env) RUDAJIT_CACHE_DIR="$${RUDAJIT_CACHE_DIR:-$(abspath $(BUILD))/test-cache}" OMP_WAIT_POLICY=passive \
  .venv/bin/pytest --quiet --numprocesses=auto --dist=loadgroup --maxprocesses=4 $${TEST_PATTERN:+-k "$$TEST_PATTERN"}

.PHONY: all configure python ggml-backend llama-cli install wheel run test test-cpp test-python test-threads test-full \
  fuzz bench llama-tools llama-bench lint gpu-kit
.NOTPARALLEL:

all: configure
	@cmake --build $(BUILD) --target rudajit-cli

configure:
	@scripts/setup.sh
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  -DRUDAJIT_CUDA_ROOT="$(CURDIR)/.cache/cuda" -DRUDAJIT_PEERS="$(RUDAJIT_PEERS)" $(CMAKE_FLAGS)

run: all
	@$(BUILD)/bin/rudajit run $(ARGS) $${MODEL_PATH:+-- "$$MODEL_PATH"}

# Not every shell expands the ~ of PREFIX=~/folder.
install: all $(if $(wildcard $(BUILD)/libggml-rudajit.so),ggml-backend)
	@cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

python: configure
	@scripts/setup.sh python
	@cmake -B $(BUILD) --log-level=WARNING -DRUDAJIT_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python"
	@cmake --build $(BUILD) --target rudajit-python rudajit-cli

ggml-backend: configure
	@scripts/peers.sh source
	@cmake --build $(BUILD) --target ggml-rudajit rudajit-cli

# The llama.cpp that the backend fits, with its default options but for those that download.
llama-cli: configure
	@scripts/peers.sh source
	@cmake -S "$(RUDAJIT_PEERS)/llama.cpp" -B $(BUILD)/llama.cpp -G Ninja --log-level=WARNING -DLLAMA_USE_PREBUILT_UI=OFF
	@cmake --build $(BUILD)/llama.cpp --target llama-cli llama-server

# With the compiler of the other builds, ccache has every object already.
wheel:
	@scripts/setup.sh python
	@CXX="$${CXX:-c++}" CMAKE_ARGS="-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DRUDAJIT_CUDA_ROOT=$(CURDIR)/.cache/cuda $(CMAKE_FLAGS)" \
	  .venv/bin/pip wheel . --no-deps --no-build-isolation --wheel-dir "$(WHEELS)" --config-settings=build-dir="$(BUILD)-wheel"

test: test-cpp test-python

test-cpp: configure
	@scripts/setup.sh qemu
	@cmake --build $(BUILD) --target rudajit-tests
	@$(run_tests)

test-python: python
	@scripts/setup.sh test
	@scripts/peers.sh base
	@cmake --build $(BUILD) --target rudajit-stand-in-cuda ggml-rudajit
	@$(pytest)

test-threads:
	@scripts/test_threads.sh $(BUILD)-tsan

test-full: export RUDAJIT_TEST_FULL = 1
test-full: export RUDAJIT_TEST_MODEL = $(real_model)
test-full: configure fuzz test-threads
	@scripts/peers.sh model tools
	@$(MAKE) --no-print-directory test

fuzz: all
	@scripts/setup.sh fuzz
	@scripts/fuzz.sh $(BUILD) $(ARGS)

bench: configure
	@scripts/peers.sh cpu $(if $(findstring cuda,$(ARGS)),cuda) $(if $(for_avx2),avx2)
	@cmake --build $(BUILD) --target rudajit-bench
	@$(if $(for_avx2),LD_LIBRARY_PATH="$(RUDAJIT_PEERS)/avx2/bin") \
	  $(BUILD)/bin/rudajit-bench $(ARGS) $(if $(FIGURE),--json $(BUILD)/bench.json)
	$(if $(FIGURE),@scripts/setup.sh bench && .venv/bin/python tools/bench/figure.py $(FIGURE) $(BUILD)/bench.json)

bench-%: tools/bench/%/main.cpp configure
	@scripts/peers.sh cpu $(if $(findstring cuda,$(ARGS)),cuda)
	@cmake --build $(BUILD) --target rudajit-bench-$*
	@$(BUILD)/bin/rudajit-bench-$* $(ARGS)

python-bench-%: tools/bench/python/%_bench.py python
	@scripts/setup.sh test
	$(if $(filter survey,$*),@cmake --build $(BUILD) --target rudajit-survey)
	@$(python_env) .venv/bin/python $< $(ARGS)

python-bench-start: llama-tools

llama-tools: ggml-backend
	@scripts/setup.sh bench
	@scripts/peers.sh tools

llama-bench: llama-tools
	@scripts/peers.sh model
	@.venv/bin/python tools/bench/python/llama_cpp.py --build $(BUILD) $(ARGS)

lint: python
	@scripts/setup.sh lint
	@scripts/peers.sh source
	@scripts/lint.sh $(BUILD)

gpu-kit: python
	@scripts/peers.sh cpu cuda fla
	@cmake --build $(BUILD) --target rudajit-cli rudajit-tests rudajit-benchmarks
	@scripts/pack_gpu_kit.sh $(BUILD) "$(RUDAJIT_PEERS)"
