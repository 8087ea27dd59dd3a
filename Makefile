# The commands of docs/development.md. Each installs what it lacks, and builds what it needs.
BUILD ?= build
CMAKE_FLAGS ?=
export RUDAJIT_PEERS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rudajit-peers

# These two reach their commands through the environment, so that any character in them stays text.
unexport MODEL TESTS
export MODEL_PATH := $(value MODEL)
export TEST_PATTERN := $(value TESTS)

real_model = $(RUDAJIT_PEERS)/models/SmolLM2-135M-Instruct-Q4_K_M.gguf
run_tests = scripts/run_tests.py $(BUILD)/bin/rudajit-tests $${TEST_PATTERN:+"--test-case=$$TEST_PATTERN"}

.PHONY: all configure run test test-full fuzz bench lint gpu-kit
.NOTPARALLEL:

all: configure
	@cmake --build $(BUILD) --target rudajit-cli

configure:
	@scripts/setup.sh
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  -DRUDAJIT_CUDA_ROOT="$(CURDIR)/.cache/cuda" -DRUDAJIT_PEERS="$(RUDAJIT_PEERS)" $(CMAKE_FLAGS)

run: all
	@$(BUILD)/bin/rudajit run $(ARGS) $${MODEL_PATH:+-- "$$MODEL_PATH"}

test: configure
	@cmake --build $(BUILD) --target rudajit-tests
	@$(run_tests)

test-full: configure fuzz
	@cmake --build $(BUILD) --target rudajit-tests
	@scripts/peers.sh model
	@RUDAJIT_TEST_FULL=1 RUDAJIT_TEST_MODEL="$(real_model)" $(run_tests)

fuzz:
	@scripts/setup.sh fuzz
	@scripts/fuzz.sh $(BUILD) $(ARGS)

bench: configure
	@scripts/peers.sh cpu $(if $(findstring cuda,$(ARGS)),cuda)
	@cmake --build $(BUILD) --target rudajit-bench
	@$(BUILD)/bin/rudajit-bench $(ARGS)

lint: all
	@scripts/setup.sh lint
	@scripts/peers.sh source
	@scripts/lint.sh $(BUILD)

gpu-kit: configure
	@scripts/peers.sh cpu cuda fla
	@cmake --build $(BUILD) --target rudajit-cli rudajit-tests rudajit-bench
	@scripts/pack_gpu_kit.sh $(BUILD) "$(RUDAJIT_PEERS)"
