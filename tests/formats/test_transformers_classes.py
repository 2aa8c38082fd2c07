"""Our table of transformers' classes says what the installed transformers does."""

import importlib.util
import json
from pathlib import Path

import pytest
from formats.format_helpers import bpe_document

from fastbpe_nb._formats.transformers_folder import classes

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "scripts" / "make_transformers_table.py"


def test_the_table_agrees_with_the_installed_transformers():
    """A newer transformers may know more classes and models. Those that both know must agree."""
    module = importlib.util.spec_from_file_location("make_transformers_table", SCRIPT)
    script = importlib.util.module_from_spec(module)
    module.loader.exec_module(script)
    ours, installed = json.loads(classes.TABLE.read_text()), script.make_table()
    for part in ("classes", "model_types"):
        shared = ours[part].keys() & installed[part].keys()
        assert len(shared) > 0.9 * len(ours[part]) > 50
        assert {name: ours[part][name] for name in shared} == {name: installed[part][name] for name in shared}
    for model_type in ours["model_types"].keys() & installed["model_types"].keys():
        assert (model_type in ours["overriding_model_types"]) == (model_type in installed["overriding_model_types"])


@pytest.mark.parametrize("model_type", [None, "llama", "gpt2", "qwen2", "mistral", "modernbert", "roberta"])
@pytest.mark.parametrize("stated", [None, "PreTrainedTokenizerFast", "GPT2TokenizerFast", "Qwen2Tokenizer"])
def test_we_choose_the_class_that_transformers_chooses(tmp_path, model_type, stated):
    from transformers import AutoTokenizer

    config = {"tokenizer_class": stated} if stated else {}
    model_config = {"model_type": model_type} if model_type else {}
    (tmp_path / "tokenizer.json").write_text(json.dumps(bpe_document([("a", "b")])))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    if model_type:
        (tmp_path / "config.json").write_text(json.dumps(model_config))
    chosen = classes.chosen_class(config, model_config) or classes.GENERIC
    expected = "TokenizersBackend" if classes.is_generic(chosen) else chosen.removesuffix("Fast")
    assert type(AutoTokenizer.from_pretrained(tmp_path)).__name__ == expected
