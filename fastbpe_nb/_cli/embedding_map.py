"""Write, for each id of a new tokenizer, the ids of an old one that spell it: the columns id, token and old_ids.

fastbpe-nb embedding-map -t pruned/ --old FacebookAI/xlm-roberta-base -o map.parquet
"""

import argparse

from .._errors import TokenizerError
from .output import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = "a file, a folder or a Hub name"
    parser.add_argument("-t", "--tokenizer", required=True, metavar="PATH", help=f"the new tokenizer: {where}")
    parser.add_argument("--old", required=True, metavar="PATH", help=f"the one that the embeddings are for: {where}")
    parser.add_argument("-o", "--output", required=True, metavar="PATH", help="a .parquet file")


def run(args: argparse.Namespace) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from .._storage.atomic import atomic_path
    from .._tokenizer import load, spec_of

    if not args.output.lower().endswith(".parquet"):
        raise TokenizerError(f"{args.output}: the map is saved as Parquet. Give it a name that ends in .parquet.")
    new = load(args.tokenizer)
    old_ids = new.embedding_map(load(args.old))
    ids = pa.array(range(new.vocab_size), pa.int32())
    with atomic_path(args.output) as partial:
        pq.write_table(pa.table({"id": ids, "token": spec_of(new).spellings, "old_ids": old_ids}), partial)
    single = pc.sum(pc.equal(old_ids.value_lengths(), 1)).as_py()
    print_summary(
        {"output": args.output, "vocab_size": new.vocab_size, "with_one_old_id": single},
        f"{args.output}: {new.vocab_size:,} ids, {single:,} of them with one old id",
        as_json=args.json,
    )
