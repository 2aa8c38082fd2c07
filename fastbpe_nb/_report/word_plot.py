"""A word's lattice, and how soon each sampler finds its splits."""

import os
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.strings import model_words
from .._errors import TokenizerError
from .._models.sampling import Dropout, Sampling, Uniform, UnigramSampling
from .._models.word_views import Edge, lattice_edges, plain_ids
from .._tokenizer import Tokenizer, encoder_of, spec_of
from . import canvas
from .escaping import shortened, visible

MAX_PLOTTED_BYTES = 64
SAMPLES = 10_000


def plot_word(
    path: str | os.PathLike[str], tokenizer: Tokenizer, word: str, sampling: Sampling | None, seed: int
) -> None:
    canvas.picture_format(path)
    encoder = encoder_of(tokenizer)
    words = model_words(encoder, word)
    if not 0 < sum(map(len, words)) <= MAX_PLOTTED_BYTES:
        raise TokenizerError(f"A lattice is drawn for 1 to {MAX_PLOTTED_BYTES} bytes of text. Give such a word.")
    if not encoder.spec.model.splits_words:
        raise TokenizerError("A WordLevel model never splits a word, so there is no lattice. Leave out --plot.")
    arcs = list(_arcs(encoder, words))
    nodes = sorted({node for start, edge, _ in arcs for node in (start, edge.stop)})
    levels = _levels([(start, edge.stop) for start, edge, _ in arcs])
    lattice_height = 0.75 + 0.27 * max(levels)
    with canvas.drawing(max(7.5, 0.62 * len(nodes)), lattice_height + 3.3) as figure:
        lattice, growth = figure.subfigures(2, 1, height_ratios=(lattice_height, 3.3))
        panel = lattice.subplots()
        panel.set_title(f"Lattice of “{shortened(visible(word), 40)}”, with the usual split in blue")
        for (start, edge, usual), level in zip(arcs, levels, strict=True):
            token = visible(encoder.spec.spellings[edge.token] or "")
            _draw_edge(panel, nodes.index(start), nodes.index(edge.stop), level, token, usual)
        panel.plot(range(len(nodes)), [0] * len(nodes), "o", color=canvas.INK, zorder=5)
        panel.set(xlim=(-0.3, len(nodes) - 0.7), ylim=(-0.6, max(levels) + 0.6))
        panel.set_axis_off()
        _draw_growth(growth.subplots(), tokenizer, word, sampling, seed)
        canvas.save(figure, path)


def _arcs(encoder: Encoder, words: list[bytes]) -> Iterator[tuple[int, Edge, bool]]:
    """Yield each edge of the words' lattices, laid end to end, with its start and whether plain encoding takes it."""
    model, first = encoder.words.model, 0
    for word in words:
        edges, usual = lattice_edges(encoder.spec, model, word), iter(plain_ids(model, word))
        reached, usual_at = {0}, 0
        for node, leaving in enumerate(edges):
            taken = next(usual) if node == usual_at else None
            for edge in leaving if node in reached else ():
                reached.add(edge.stop)
                usual_at = edge.stop if edge.token == taken else usual_at
                yield first + node, Edge(edge.token, first + edge.stop), edge.token == taken
        first += len(edges)


def _levels(spans: list[tuple[int, int]]) -> list[int]:
    """Lay each edge on the lowest level where it overlaps no other, the short ones first."""
    levels, taken = [0] * len(spans), set[tuple[int, int]]()
    for k in sorted(range(len(spans)), key=lambda k: spans[k][1] - spans[k][0]):
        while not taken.isdisjoint(cells := {(levels[k], node) for node in range(*spans[k])}):
            levels[k] += 1
        taken |= cells
    return levels


def _draw_edge(panel: Any, left: int, right: int, level: int, token: str, usual: bool) -> None:
    color = canvas.COLORS[0] if usual else "#9aa5b1"
    turn = np.linspace(0, np.pi / 2, 12)
    inward, up = 0.3 * (1 - np.cos(turn)), level * np.sin(turn)
    xs, ys = [*(left + inward), *(right - inward[::-1])], [*up, *up[::-1]]
    panel.plot(xs, ys, color=color, linewidth=2 if usual else 0.8, zorder=3 if usual else 2)
    box = {"boxstyle": "round,pad=0.22", "facecolor": color if usual else "white", "edgecolor": color, "linewidth": 0.6}
    ink = "white" if usual else canvas.INK
    panel.text((left + right) / 2, level, token, ha="center", va="center", color=ink, bbox=box, zorder=4)


def distinct_splits(tokenizer: Tokenizer, word: str, sampling: Sampling, seed: int) -> list[int]:
    """Return how many distinct splits have come after each of SAMPLES samples."""
    samples = tokenizer.encode_batch([word] * SAMPLES, add_special_tokens=False, sampling=sampling, seed=seed)
    numbers: dict[tuple[int, ...], int] = {}
    order_found = [numbers.setdefault(tuple(ids), len(numbers) + 1) for ids in samples.to_pylist()]
    return list(accumulate(order_found, max))


def _draw_growth(panel: Any, tokenizer: Tokenizer, word: str, sampling: Sampling | None, seed: int) -> None:
    """Unigram has no dropout, so its own sampler takes that place."""
    usual = UnigramSampling(0.2) if spec_of(tokenizer).model.has_scores else Dropout(0.1)
    samplers = {type(each): each for each in (usual, Uniform(), sampling) if each is not None}
    for k, sampler in enumerate(samplers.values()):
        found = distinct_splits(tokenizer, word, sampler, seed)
        name = f"{sampler!r} finds {found[-1]:,}"
        panel.step(range(1, SAMPLES + 1), found, where="post", color=canvas.COLORS[k + 1], label=name)
    count = tokenizer.count_segmentations(word)
    if count <= SAMPLES:
        panel.axhline(count, color=canvas.INK, linewidth=0.7, linestyle=":")
    panel.set(title=f"Distinct splits found, of {count:,}", xscale="log", yscale="log", xlabel="samples")
    panel.set_ylim(0.9, 1.3 * min(count, SAMPLES))
    panel.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
    for axis in (panel.xaxis, panel.yaxis):
        canvas.plain_log_axis(axis)
    panel.figure.legend(loc="outside lower center", ncols=len(samplers))
