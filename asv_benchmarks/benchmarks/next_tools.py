"""Where we do the work of transformers' tokenizer, or of TRL's preparation."""

import json
import tempfile
from functools import partial
from itertools import cycle, islice

import pyarrow as pa

from fastbpe_nb import load, tokenize_dataset

from . import inputs, jobs
from .calls import on_each
from .comparison import MEDIUM, Comparison
from .inputs import QUICK

_CALLS = {
    "1,000 documents as arrays": ({"padding": True, "truncation": True, "return_tensors": "np"}, 8),
    "1,000 documents as lists": ({}, 4),
    "1,000 documents with offsets": ({"return_offsets_mapping": True}, 4),
    "a sentence": (None, 1),
}
_CONVERSATIONS = 100_000


def _calling(model, options, *, stock):
    from transformers import AutoTokenizer

    inputs.model_folder(model)  # Skips the benchmark if the Hub is out of reach.
    name = inputs.PRETRAINED[model]
    tokenizer = AutoTokenizer.from_pretrained(name) if stock else load(name).to_transformers()
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    if options is None:
        return on_each(tokenizer, inputs.sentences())
    documents = inputs.texts(MEDIUM).to_pylist()
    tokenizer(inputs.SENTENCES[::4], **options)
    return partial(tokenizer, documents[:: len(documents) // 1000 + 1], **options)


def _conversations(with_tools):
    """JSON Lines of two exchanges each. With tools, the first is a call whose name and arguments vary."""

    def row(number, messages):
        if not with_tools:
            return {"messages": messages}
        name, key = f"tool_{number % 97}", f"field_{number % 13}"
        parameters = {"type": "object", "properties": {key: {"type": "string", "description": "What to look up."}}}
        tool = {"type": "function", "function": {"name": name, "description": "Look.", "parameters": parameters}}
        call = {"type": "function", "function": {"name": name, "arguments": {key: messages[1]["content"][:40]}}}
        messages = [messages[0], {"role": "assistant", "content": "", "tool_calls": [call]}, *messages[2:]]
        messages[2] = messages[2] | {"role": "tool"}
        return {"messages": messages, "tools": [tool]}

    def build(path):
        chats = islice(cycle(inputs.conversations(inputs.LARGE)), _CONVERSATIONS)
        path.write_text("".join(json.dumps(row(*each)) + "\n" for each in enumerate(chats)))

    return inputs.kept(inputs._of_corpus(f"{inputs.LARGE:g}MB-chats-{with_tools}.jsonl"), build)


def _preparing(with_tools):
    tokenizer, path = jobs.ready("bpe"), _conversations(with_tools)
    jobs.in_scratch(lambda dest: tokenize_dataset(pa.array(inputs.conversations(inputs.SMALL)[:2]), dest, tokenizer))()
    return jobs.in_scratch(partial(tokenize_dataset, path, tokenizer=tokenizer, column="messages", keep=[]))


def _trl_preparing(with_tools):
    """From a dataset that is already loaded, in as many processes as there are cores."""
    try:
        from trl import SFTConfig, SFTTrainer
    except ImportError:
        raise NotImplementedError("needs TRL, as `make test-stack` installs it") from None
    import datasets
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    from .peers import CORES

    datasets.disable_progress_bars()
    rows = list(map(json.loads, _conversations(with_tools).read_text().splitlines()))
    dataset = datasets.Dataset.from_list(rows, on_mixed_types="use_json")
    tokenizer = AutoTokenizer.from_pretrained(inputs.model_folder("bpe"))
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1))
    options = {"assistant_only_loss": True, "max_length": None, "dataset_num_proc": CORES}
    arguments = SFTConfig(tempfile.gettempdir(), use_cpu=True, bf16=False, report_to="none", **options)
    return partial(SFTTrainer, model, arguments, train_dataset=dataset, processing_class=tokenizer)


def comparisons():
    for model in ["gpt2"] if QUICK else ["gpt2", "bert-base-uncased", "xlm-roberta-base"]:
        for name, (options, target) in islice(_CALLS.items(), 1 if QUICK else None):
            ours, stock = (partial(_calling, model, options, stock=stock) for stock in (False, True))
            yield Comparison(f"to_transformers, {name}, {model}", "AutoTokenizer", None, ours, stock, target)
    for with_tools, target in {} if QUICK else {False: 10, True: 5}.items():
        job = f"{_CONVERSATIONS:,} conversations{' with tool calls' * with_tools}"
        ours, trl = partial(_preparing, with_tools), partial(_trl_preparing, with_tools)
        yield Comparison(job, "SFTTrainer", None, ours, trl, target, rounds=1)
