# Each target builds the virtual environment that it needs, under .venv/.
PYTHON ?= python3
DEV := .venv/dev/bin

.PHONY: demo test lint bench clean

demo: .venv/demo/installed
	.venv/demo/bin/python scripts/demo.py

# The two runs compile different code, so they go side by side.
test: lint
	NUMBA_BOUNDSCHECK=1 $(DEV)/pytest -q -m kernel -p no:cacheprovider > .venv/bounds.log 2>&1 & bounds=$$!; \
	$(DEV)/pytest -q -n 2 --dist loadfile; plain=$$?; wait $$bounds; checked=$$?; \
	echo "With bounds checking:"; cat .venv/bounds.log; test $$plain$$checked = 00

lint: .venv/dev/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

.venv/demo/installed: EXTRAS =
.venv/dev/installed: EXTRAS = [dev]
.venv/%/installed: pyproject.toml
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/pip install --quiet --disable-pip-version-check --no-compile --editable ".$(EXTRAS)"
	touch $@

clean:
	rm -rf .venv build
