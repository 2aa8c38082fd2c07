"""The pictures of a comparison. Each function draws on a figure from `canvas.drawing`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._kernels.jit import Int64s
from .canvas import INK, add_legend, look, plain_log_axis
from .escaping import shortened, visible
from .size_curve import Point

Series = Mapping[str, Sequence[float | None]]
"""For each tokenizer, a value for each group."""


def label(name: str) -> str:
    name = visible(name)
    return name if len(name) <= 36 else shortened(name, 12) + name[-24:]  # Paths differ at their ends.


def _bar_text(value: float | None, unknown_rate: float | None) -> str:
    """Unknown tokens make a group look cheap."""
    decimals = 0 if value and value >= 100 else 2
    text = "" if value is None else f"{value:,.{decimals}f}"
    return f"{text}  ({unknown_rate:.0%} unknown)" if unknown_rate and unknown_rate >= 0.01 else text


def draw_costs(figure: Any, groups: list[str], panels: Mapping[str, Series], unknown: Series) -> None:
    """A row of bars for each group, and a panel for each measure. The last is a ratio, with a line at 1."""
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for panel, (title, series) in zip(axes, panels.items(), strict=True):
        height, handles = 0.78 / len(series), []
        for k, (name, values) in enumerate(series.items()):
            places = np.arange(len(groups)) + (k + 0.5) * height - 0.39
            bars = panel.barh(places, [value or 0 for value in values], height * 0.9, color=look(k)["color"])
            panel.bar_label(bars, list(map(_bar_text, values, unknown[name])), padding=3, fontsize=7.5)
            handles.append(bars)
        panel.set(title=title, ylim=(len(groups) - 0.5, -0.5), xmargin=0.25)
        panel.set_yticks(range(len(groups)), list(map(label, groups)))
        panel.tick_params(axis="y", length=0)
        panel.grid(False, axis="y")
    axes[-1].axvline(1, color=INK, linewidth=0.7, linestyle=":", zorder=0.9)
    add_legend(figure, handles, list(map(label, series)))


def draw_ranks(figure: Any, counts: Mapping[str, Int64s]) -> None:
    panel, handles = figure.subplots(), []
    for k, each in enumerate(counts.values()):
        ranked = np.sort(each[each > 0])[::-1]
        ranks = np.unique(np.geomspace(1, len(ranked), 300).round().astype(int)) if len(ranked) else np.empty(0, int)
        handles += panel.plot(ranks, ranked[ranks - 1], markevery=[0, -1] if len(ranks) else None, **look(k))
    panel.set(xscale="log", yscale="log", xlabel="rank of the token", ylabel="occurrences")
    for axis in (panel.xaxis, panel.yaxis):
        plain_log_axis(axis, lambda value, _: f"{value:,.0f}" if value >= 1 else "")
    add_legend(figure, handles, list(map(label, counts)))


def draw_sizes(figure: Any, curves: Mapping[str, list[Point]], text_bytes: int) -> None:
    """A tokenizer without a curve keeps its colour, so that the pictures of a page agree."""
    measures = {
        "Bytes a token": lambda point: text_bytes / point.tokens,
        "Rényi efficiency": lambda point: point.renyi_efficiency,
        "Share of the vocabulary used": lambda point: point.vocab_used / point.vocab_size,
    }
    drawn = {name: (k, points) for k, (name, points) in enumerate(curves.items()) if points}
    for panel, (title, measure) in zip(figure.subplots(1, len(measures)), measures.items(), strict=True):
        handles = []
        for k, points in drawn.values():
            sizes = [point.vocab_size for point in points]
            handles += panel.plot(sizes, list(map(measure, points)), markersize=3, **look(k))
        panel.set(title=title, xlabel="vocabulary size")
        panel.set_xscale("log", base=2)
        panel.xaxis.get_major_locator().set_params(numticks=6)
        plain_log_axis(panel.xaxis, lambda size, _: f"{size / 1024:g}K" if size >= 1024 else f"{size:g}")
    panel.set_ylim(0, 1.03)
    add_legend(figure, handles, list(map(label, drawn)))
