"""Run tokenizers 1.0 on the jobs of a JSON file: tokenizers_1.py FOLDER_OF_THE_PACKAGE JOBS.

Each job opens a tokenizer.json, saves it again as 1.0 writes it, and encodes some texts and one pair.
"""

import json
import sys
from pathlib import Path


def run(job):
    from tokenizers import Tokenizer

    try:
        Tokenizer.from_file(job["source"]).save(job["saved"])
        compiled = Tokenizer.from_file(job["saved"]).compile()
    except Exception as error:
        return {"refusal": str(error)}
    ids = [compiled.encode(text).ids for text in job["texts"]]
    pair = compiled.encode(tuple(job["texts"][:2]))
    decoded = [compiled.decode(row, skip_special_tokens=False) for row in ids]
    return {"ids": ids, "pair": pair.ids, "type_ids": pair.type_ids, "decoded": decoded}


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    import tokenizers

    assert tokenizers.__version__.startswith("1.")
    json.dump(list(map(run, json.loads(Path(sys.argv[2]).read_text()))), sys.stdout)
