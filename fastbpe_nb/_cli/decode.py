"""Turn each line of ids into a line of text. It reads what encode prints, plain or as JSON.

echo "Hello world" | fastbpe-nb encode -t tokenizer.json | fastbpe-nb decode -t tokenizer.json
"""

import argparse

from . import flags
from .flags import ON, keyword
from .lines import run_filter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="default: standard input")
    flags.add_tokenizer(parser, roles=False)
    keyword(parser, "skip_special_tokens", "leave special tokens out", action=ON)
    keyword(parser, "errors", "for ids that spell invalid UTF-8: replace (default), ignore, backslashreplace or strict")
    flags.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from .rows import id_rows, text_lines

    tokenizer, options = flags.load_tokenizer(args), flags.keywords(args)
    run_filter(
        args.file, lambda lines, _: text_lines(tokenizer.decode_batch(id_rows(lines), **options), as_json=args.json)
    )
