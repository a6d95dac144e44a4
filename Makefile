# Thin wrappers of the lstm-toolkit command. Each target makes .venv first if it has to.
#   make train TASK=sentiment [DATA=file] [TEST=file] [RUN=folder] [ARGS='key=value ...']

PYTHON = python$(PYTHON_VERSION)
TASK = sentiment
DATA =
TEST =
RUN =
OUT =
ARGS =
SUITE =

# Values reach the commands through the environment, unexpanded, so that any path stays a path.
$(foreach name,TASK DATA TEST RUN OUT ARGS,$(eval override $(name) := $$(value $(name)))$(eval export $(name)))
MAKEOVERRIDES =

PYTHON_VERSION = $(shell cat .python-version)
BIN = .venv/bin
# xargs splits ARGS at spaces and honours its quotes, and runs nothing in it.
CLI = @printf '%s' "$$ARGS" | xargs $(BIN)/lstm-toolkit
WITH_DATA = $${DATA:+"--data=$$DATA"}
WITH_OUT = $${OUT:+"--out=$$OUT"}
THE_RUN = "$${RUN:-models/$$(basename "$$TASK" .yaml)}"
INSTALL = @echo "Installing into .venv; the first time takes a few minutes." >&2; \
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: train tune evaluate predict export tasks install test test-browser test-backends lint bench pretrain lock

train tune: install
	$(CLI) $@ "$$TASK" $(WITH_DATA) $${TEST:+"--test=$$TEST"} --out=$(THE_RUN)

evaluate: install
	$(CLI) $@ $(THE_RUN) $(WITH_DATA)

predict: install
	$(CLI) $@ $(THE_RUN) $(WITH_DATA) $(WITH_OUT)

export: install
	$(CLI) $@ $(THE_RUN) $(WITH_OUT)

tasks: install
	$(CLI) $@

install: .venv/installed-examples

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

# Needs Chromium, on PATH or named by CHROMIUM.
test-browser: .venv/installed-dev
	$(BIN)/pytest -m browser tests/report/test_browser.py

test-backends: .venv/installed-backends
	$(BIN)/pytest tests/layers -k other_back_ends

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(SUITE)

# Rewrites the forecaster's pretrained weights. The thread count is fixed, because it affects rounding.
pretrain: install
	TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 $(BIN)/python -m lstm_toolkit.tasks.forecast.pretraining

lock: .venv/installed-dev
	$(BIN)/uv pip compile setup.cfg --extra examples --extra vectors --extra onnx --extra litert --extra dev \
		--upgrade --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	@$(PYTHON) -V 2>&1 | grep -qF 'Python $(PYTHON_VERSION).' || { echo "Python $(PYTHON_VERSION) is needed, the latest that TensorFlow" \
		"is built for. Install it, or name it: make PYTHON=/path/to/python$(PYTHON_VERSION) ..." >&2; exit 1; }
	@$(PYTHON) -m venv .venv

.venv/installed-examples: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) '.[examples]' >&2
	@touch $@

.venv/installed-%: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) '.[examples,vectors,onnx,litert,dev,$*]' >&2
	@touch $@ .venv/installed-examples
