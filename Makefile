.DEFAULT_GOAL := help
.PHONY: help setup configure build test test-cpp test-python test-cluster lint format bench demo \
        test-frameworks test-images test-kueue test-long test-losses test-packages test-upgrade chaos sanitize fuzz cluster-up cluster-down clean

RUN := scripts/env
JOBS ?= $(shell nproc)
# Each of the two starts clusters of its own.
PYTEST := pytest --numprocesses 2 --dist loadfile
PYTHON := -DPython_EXECUTABLE="$$($(RUN) sh -c 'command -v python')"
AWS := -DRANKWISE_S3=ON -DRANKWISE_AWS_PREFIX="$$($(RUN) printenv RANKWISE_AWS_PREFIX)"
# Lets ccache share results between checkouts.
export CCACHE_BASEDIR := $(CURDIR)

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

setup: ## Install what is missing
	@scripts/setup

configure: setup
	@test -e build/build.ninja && grep -q ^RANKWISE_AWS_PREFIX build/CMakeCache.txt || \
	  cmake --preset default $(PYTHON) $(AWS) $(CMAKE_FLAGS)

build: configure ## Build into build/ (TARGETS='a b' builds only those)
	@cmake --build build --parallel $(JOBS) $(if $(TARGETS),--target $(TARGETS))

test: test-cpp test-python test-cluster ## Run the tests, except those that have targets of their own

test-cpp: build ## Run the C++ unit and process tests
	$(RUN) ctest --test-dir build --output-on-failure --parallel $(JOBS) --progress

test-python: build ## Run the Python tests
	$(RUN) $(PYTEST) tests --ignore tests/cluster --ignore tests/packages/slow --ignore tests/upgrade

test-cluster: build ## Run the tests that need a real cluster (root)
	$(RUN) $(PYTEST) tests/cluster

test-long: build ## Run the slowest variants of the cluster tests, and 16 faults of chaos (root)
	RANKWISE_TEST_LONG=1 $(RUN) $(PYTEST) -m long tests/cluster

test-images: build ## Build the Dockerfiles with buildah and run them in a cluster (root; slow)
	RANKWISE_TEST_IMAGES=1 $(RUN) pytest tests/cluster/images

test-kueue: build ## Run jobs under Kueue's controller (KUEUE_MANAGER=program KUEUE_SOURCE=checkout; root)
	@test -x "$(KUEUE_MANAGER)" -a -d "$(KUEUE_SOURCE)" || { echo "set KUEUE_MANAGER and KUEUE_SOURCE; see docs/queues.md"; exit 2; }
	$(RUN) pytest tests/cluster/kueue

test-losses: build ## Take pods, machines and the network from both examples, on four nodes (root)
	RANKWISE_TEST_LOSSES=1 $(RUN) pytest tests/cluster/recovery/test_examples_on_four_nodes.py

test-frameworks: build ## Fine-tune distilgpt2 with each framework's example, through faults (root; downloads 350 MB)
	RANKWISE_TEST_FRAMEWORKS=1 $(RUN) pytest -rP tests/cluster/recovery/test_framework_examples.py

chaos: build ## Inject 1,000 seeded faults into running jobs (FAULTS=N SEED=N; root)
	RANKWISE_TEST_LONG=1 CHAOS_FAULTS=$(or $(FAULTS),1000) CHAOS_SEED=$(or $(SEED),1) \
	  $(RUN) pytest -s tests/cluster/recovery/test_chaos.py

test-packages: build ## Build each package from source, install it elsewhere and train with it
	$(RUN) pytest tests/packages

test-upgrade: build ## Build the last release, and run its jobs, files and programs under this one (root)
	$(RUN) pytest tests/upgrade

SANITIZER ?= asan
sanitize: build ## Run the unit and process tests under a sanitizer (SANITIZER=asan, ubsan or tsan)
	cmake --preset $(SANITIZER) $(PYTHON) $(AWS)
	cmake --build build-$(SANITIZER) --parallel $(JOBS)
	RANKWISE_BUILD_DIR=$(CURDIR)/build-$(SANITIZER) $(RUN) scripts/sanitize

fuzz: setup ## Fuzz every parser (DURATION=seconds for each)
	cmake --preset asan $(PYTHON)
	cmake --build build-asan --parallel $(JOBS) --target fuzzers
	scripts/fuzz $(or $(DURATION),60)

lint: build ## Run the linters and the type checker
	@$(RUN) scripts/lint

format: setup ## Format the C++ and Python code
	@$(RUN) scripts/lint --fix

bench: build ## Run each benchmark beside its peer (BENCH='a b' runs only those)
	@$(RUN) python tests/bench/run.py $(BENCH)

demo: ## Train Fashion-MNIST on a local cluster, from nothing
	@scripts/demo

cluster-up: TARGETS = rankwise rankwise-operator kubectl-rankwise rankwise_python fashion-mnist
cluster-up: build ## Start a local cluster with the chart installed
	@scripts/playground up

cluster-down: ## Remove that cluster
	@scripts/playground down

clean: ## Remove what was built
	rm -rf build build-*
