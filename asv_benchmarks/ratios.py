"""Print each job's time beside its baseline's, as a Markdown table. An argument picks rows by a regular expression."""

import multiprocessing
import os
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version

from benchmarks.baselines import COMPARISONS
from benchmarks.common import build_inputs
from benchmarks.inputs import CORPUS
from benchmarks.peers import CORES

_LIBRARIES = ("numba", "pyarrow", "tiktoken", "tokenizers", "sentencepiece", "transformers")


def table_row(name: str) -> str:
    row = COMPARISONS[name]
    try:
        ours, theirs = row.measure()
    except NotImplementedError as reason:
        return f"| {row.job} | | | {row.baseline} | | skipped: {reason} | |"
    faster = not row.as_long and (row.as_fast or ours < theirs)
    ratio = f"{theirs / ours:.3g}× as fast" if faster else f"{ours / theirs:.3g}× as long"
    target = ""
    if row.as_fast or row.as_long:
        met = ours * row.as_fast <= theirs if row.as_fast else ours <= theirs * row.as_long
        target = f"{'≥' if row.as_fast else '≤'} {row.as_fast or row.as_long:g}: {'met' if met else '**missed**'}"
    size = f"{row.megabytes:g}" if row.megabytes else ""
    return f"| {row.job} | {size} | {ours:.3g} | {row.baseline} | {theirs:.3g} | {ratio} | {target} |"


def main(pattern: str = "") -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    versions = ", ".join(f"{library} {version(library)}" for library in _LIBRARIES)
    print(f"{CORPUS}; {CORES} cores, {platform.machine()}; Python {platform.python_version()}, {versions}\n")
    print("| Job | MB | Seconds | Baseline | Seconds | Ratio | Target |\n|---|--:|--:|---|--:|--:|---|", flush=True)
    # A process for each row, so that none inherits another's heap or threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(build_inputs).result()
        for name in COMPARISONS:
            if re.search(pattern, name):
                print(pool.submit(table_row, name).result(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
