"""The guide to adapting a model, with its PyTorch block, and what it promises of the model that comes out."""

import torch
from samples import SENTENCES
from test_docs import ROOT, empty_folder, run_page  # noqa: F401
from transformers import AutoModelForCausalLM, AutoTokenizer

GUIDE = ROOT / "docs" / "guides" / "adapting-a-model.md"


def test_mapped_embeddings_give_the_old_logits_for_the_surviving_tokens(empty_folder):  # noqa: F811
    names = run_page(GUIDE.read_text(encoding="utf-8"), str(GUIDE), python_blocks=("python", "python torch"))
    old, new = names["old"], names["new"]
    before = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
    after, saved = AutoModelForCausalLM.from_pretrained("adapted"), AutoTokenizer.from_pretrained("adapted")
    assert [saved.encode(text) for text in SENTENCES[:7]] == [new.encode(text) for text in SENTENCES[:7]]
    assert after.generation_config.eos_token_id == saved.eos_token_id == new.eos_token_id

    text = "The boats came back. The ferry didn't leave until the wind had dropped."
    assert new.tokenize(text) == old.tokenize(text)
    assert new.encode(text) != old.encode(text)
    survivors = [token for token in new.vocab if token in old.vocab]
    with torch.no_grad():
        expected = before(torch.tensor([old.encode(text)])).logits[0][:, [old.vocab[token] for token in survivors]]
        logits = after(torch.tensor([new.encode(text)])).logits[0]
    assert logits.shape[1] == 30_000
    torch.testing.assert_close(logits[:, [new.vocab[token] for token in survivors]], expected, atol=1e-4, rtol=1e-5)
