# uv does the work. Where it is missing, it is installed into .tools/.
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile what it imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-real test-llama open-webui bench soak faults false-alarms rewording fuzz schemas dashboards golden lint

install: $(UV)
	@$(UV) sync --locked --quiet
	@$(BIN)/python -m compileall -q src

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

demo: install
	@$(BIN)/tenantbleed demo

test: install
	$(BIN)/pytest -q -n 4 --dist worksteal -m "not slow"

test-slow: install
	$(BIN)/pytest -q -n 4 --dist worksteal -m slow

# These run alone, since their races are won within milliseconds.
TIMED := tests/real/test_redis.py tests/real/test_mcp_crossed_replies.py
test-real: install
	tests/real/install.sh
	CI=1 $(BIN)/pytest -q -n 3 --dist loadfile tests/real $(addprefix --ignore ,$(TIMED) tests/real/test_llama_cache.py)
	CI=1 $(BIN)/pytest -q $(TIMED)

# Needs llama.cpp's server (conda-forge's llama.cpp has it) and any small chat model, such as SmolLM2.
test-llama: install
	@test -f "$(LLAMA_MODEL)" || { echo "Set LLAMA_MODEL to a .gguf file, and LLAMA_SERVER if need be."; exit 2; }
	$(BIN)/pytest -q tests/real/test_llama_cache.py

bench: install
	$(BIN)/python -m tests.bench.waiting $(WAITING)
	$(BIN)/python -m tests.bench.speed $(BENCH)
	$(BIN)/python tests/bench/scanner.py

# Needs root, for a network with no route out, and micromamba. It installs about 3 GB.
open-webui: install
	$(BIN)/python -m tests.bench.open_webui $(OPEN_WEBUI)

SOAK_SECONDS ?= 3600
soak: install
	$(BIN)/python -m tests.bench.endurance --seconds $(SOAK_SECONDS) $(SOAK)

faults: install
	$(BIN)/python -m tests.bench.faults $(FAULTS)

false-alarms: install
	$(BIN)/python -m tests.bench.false_alarms $(ALARMS)

MODEL_URL ?= http://127.0.0.1:8080
rewording: install
	$(BIN)/python -m tests.bench.rewording $(MODEL_URL) $(REWORDING)

FUZZ_SECONDS ?= 120
ENVS := $(or $(TENANTBLEED_ENVS),.cache/envs)
fuzz: $(UV)
	UV_PROJECT_ENVIRONMENT=$(ENVS)/fuzz $(UV) sync --locked --quiet --group fuzz
	for fuzzer in tests/fuzz/fuzz_*.py; do \
		$(ENVS)/fuzz/bin/python -m tests.fuzz.$$(basename $$fuzzer .py) -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

schemas: install
	$(BIN)/python -m tenantbleed.report.schemas docs/schemas

dashboards: install
	$(BIN)/python grafana/generate.py

golden: install
	$(BIN)/python -m tests.support.corpus_targets
	$(BIN)/python -m tests.real.test_mem0_corpus

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
