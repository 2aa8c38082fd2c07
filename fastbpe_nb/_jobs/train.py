"""Train a tokenizer: check the options, count the words, and hand them to a trainer."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._errors import TokenizerError
from .._presets import Preset, as_preset
from .._threads import thread_count
from .._tokenizer import Tokenizer, spec_of
from .._train.extend import counting_steps, extend, prepare_base
from .._train.fresh import check_before_reading, train_fresh
from .._train.options import DEFAULT_PRESETS, TrainOptions
from .._train.words import CountedWords
from .counting.count import training_words


def train(
    source: Any = None,
    *,
    texts: Iterable[str | None] | None = None,
    vocab_size: int | None = None,
    merges: int | None = None,
    model: str = "bpe",
    preset: str | Preset | None = None,
    column: str = "text",
    special_tokens: Sequence[str] | None = None,
    weights: Any = None,
    temperature: float | None = None,
    by: str | None = None,
    min_word_count: int = 1,
    max_words: int | None = None,
    memory: int | str | None = None,
    work_dir: Any = None,
    ties: str = "ids",
    overlap: bool = False,
    min_frequency: int = 1,
    max_token_length: int | None = None,
    byte_fallback: bool | None = None,
    character_coverage: float = 1.0,
    criterion: str = "frequency",
    search: str = "greedy",
    beam_width: int = 8,
    base: Tokenizer | None = None,
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Tokenizer:
    """Learn a vocabulary of `vocab_size` tokens, or a number of `merges`. docs/training.md explains each option.

    The options from `weights` to `work_dir`, and `reading`, are those of `count_words`.

    >>> train({"low": 5, "lower": 2, "newest": 6}, preset="words", merges=2).merges
    [('w', 'e'), ('l', 'o')]
    """
    roles = {"bos_token": bos_token, "eos_token": eos_token, "pad_token": pad_token}
    options = TrainOptions(
        vocab_size=vocab_size,
        merges=merges,
        model=model,
        special_tokens=special_tokens,
        ties=ties,
        overlap=overlap,
        min_frequency=min_frequency,
        max_token_length=max_token_length,
        byte_fallback=byte_fallback,
        character_coverage=character_coverage,
        criterion=criterion,
        search=search,
        beam_width=beam_width,
        roles={role: token for role, token in roles.items() if token is not None},
        chat_template=chat_template,
        threads=thread_count(threads),
        progress=progress,
    )
    chosen = None if preset is None else as_preset(preset)
    if base is not None:
        if not isinstance(base, Tokenizer):
            raise TokenizerError(f"base must be a Tokenizer, such as load('tokenizer.json'), not {base!r}.")
        if chosen is not None:
            raise TokenizerError("The base decides how text is split. Leave out preset, or train without base.")
        start = prepare_base(spec_of(base), options)
    elif chosen is not None:
        check_before_reading(chosen, options)
    chosen, words, counts = training_words(
        source,
        texts,
        preset=chosen,
        default_preset=Preset(DEFAULT_PRESETS[model]) if base is None else counting_steps(start),
        weights=weights,
        temperature=temperature,
        min_word_count=min_word_count,
        max_words=max_words,
        by=by,
        memory=memory,
        work_dir=work_dir,
        column=column,
        threads=threads,
        progress=progress,
        cluster=cluster,
        **reading,
    )
    counted = CountedWords.of(words, counts)
    spec, history = train_fresh(chosen, counted, options) if base is None else extend(start, counted, options)
    return Tokenizer(spec, history=history)
