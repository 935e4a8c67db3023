# Both entry points set up .venv first: `make demo` and `make test`.
PYTHON ?= python3
BIN := .venv/bin
# Python then compiles only the modules that are used, which is quicker than pip compiling all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint peers

demo: .venv/installed
	$(BIN)/mdtree fit examples/twelve_taxa.nex --out demo/run --force
	$(BIN)/mdtree sample demo/run -n 1000 > demo/trees.nex
	$(BIN)/mdtree consensus demo/trees.nex --format newick

test:
	$(MAKE) -j2 .venv/installed peers
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The tests check our results against IQ-TREE's and MrBayes', and open the report in Chromium.
PEERS := iqtree mrbayes chromium chromium-driver
peers:
	@command -v iqtree2 >/dev/null && command -v mb >/dev/null && command -v chromedriver >/dev/null || \
	{ [ "$$(id -u)" = 0 ] && apt-get update -q && apt-get install -qy $(PEERS); } || \
	echo "Some tests will skip. To run them: sudo apt-get install $(PEERS)"

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile torch==2.13.0
	$(BIN)/pip install -q --no-compile -e '.[dask,lm,test]'
	touch $@
