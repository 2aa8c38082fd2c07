"""Runs the pages of the docs that have a block marked `python torch`, with that block."""

import pytest
from test_docs import PAGES, empty_folder, run_page  # noqa: F401

# Other tests run those two guides, and go on to check their results.
WITH_TORCH = [page for page in PAGES if "```python torch" in page.read_text(encoding="utf-8")]
WITH_TORCH = [page for page in WITH_TORCH if page.name not in ("adapting-a-model.md", "pretraining-data.md")]


@pytest.mark.parametrize("page", WITH_TORCH, ids=lambda page: page.name)
def test_examples_run_and_print_what_they_say(page, empty_folder):  # noqa: F811
    run_page(page.read_text(encoding="utf-8"), str(page), python_blocks=("python", "python torch"))
