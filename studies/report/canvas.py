"""What all figures share: the style, panels, and legends."""

import itertools
import math
import os
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import font_manager, ticker
from matplotlib.text import Text

from simnet.runtime import styles
from simnet.runtime.figures import Figure
from studies.analysis.analysed import Analysed
from studies.analysis.folder import NotRun
from studies.report import looks
from studies.report.sections import text
from studies.spec import schema

WIDTH = 7.0
"""Inches: two columns of a journal."""
MOST_PANELS, MOST_LINES = 24, styles.COUNT


class Thinned(UserWarning):
    """A figure shows only some of what was selected. Its caption says so."""


def name(measure: str) -> str:
    """What a measure or a factor is called."""
    return looks.current().label(measure)


def level(value: Any) -> str:
    """What a level is called along an axis that names its factor."""
    return looks.current().level(value, text(value))


def quantity(spec: schema.Figure, measure: str, prefix: str = "") -> str:
    """The label of an axis that shows a measure as the figure takes it."""
    if measure in looks.current().style.labels:
        return name(measure)
    label = name(measure) + (f" of {level(spec.task)}" if spec.task else "")
    label += f" after phase {spec.phase}" * (spec.phase is not None)
    return prefix + label if spec.under is None else f"share with {label} under {spec.under:g}"


def fit_labels(figure: Any) -> None:
    """Break the labels that would be longer than their axes."""
    for axes in figure.axes:
        rows, columns = axes.get_subplotspec().get_geometry()[:2] if axes.get_subplotspec() else (1, 1)
        for axis, inches in (
            (axes.xaxis, figure.get_figwidth() / columns),
            (axes.yaxis, figure.get_figheight() / rows),
        ):
            if "\n" not in (label := axis.get_label_text()):
                axis.set_label_text(textwrap.fill(label, max(14, int(15 * (inches - 0.4))), break_long_words=False))


def factor(results: Analysed, name: str | None) -> str:
    if name not in (*results.factors, "phase"):
        raise NotRun(f"the study has no factor {name!r}")
    return str(name)


def split(table: pd.DataFrame, by: Sequence[str], most: int = MOST_PANELS) -> list[tuple[str, pd.DataFrame]]:
    """The table's parts with their labels, in order of appearance.

    Of too many, an even choice of each factor's levels is kept, so that no factor comes to stand in for another.
    """
    if table.empty:
        raise NotRun("no network fits")
    if missing := [each for each in by if each not in table]:
        raise NotRun(f"the study has no factor {missing[0]!r}")
    if not by:
        return [("", table)]
    codes = np.stack([pd.factorize(table[each], use_na_sentinel=False)[0] for each in by])
    levels = codes.max(1) + 1
    shown, kept = levels.copy(), np.ones(len(table), bool)
    while (groups := table[kept].groupby(list(by), sort=False, dropna=False, observed=True)).ngroups > most:
        widest = len(by) - 1 - shown[::-1].argmax()
        shown[widest] = min(shown[widest] - 1, most)
        chosen = [np.linspace(0, count - 1, size).round() for count, size in zip(levels, shown)]
        kept = np.all(list(map(np.isin, codes, chosen)), axis=0)
    for name, count, size in zip(by, levels, shown):
        if size < count:
            warnings.warn(f"Of {count:,} levels of {name}, the figure shows {size}.", Thinned, 2)
    parts = [part for _, part in groups]
    firsts = (part[list(by)].head(1).dropna(axis=1).to_dict("list") for part in parts)
    return [
        (looks.current().described({name: each[0] for name, each in first.items()}), part)
        for first, part in zip(firsts, parts)
    ]


def panels(count: int, across: int = 0, height: float = 2.2, **options: Any) -> tuple[Figure, list[Any]]:
    across = across or (count if count <= 5 else 3 if count in (6, 9) else 5 if count % 5 == 0 else 4)
    down = math.ceil(count / across)
    figure = Figure(
        figsize=(min(WIDTH, 4.2 * across), 0.4 + (height if down < 3 else 0.75 * height) * down), layout="constrained"
    )
    axes = list(figure.subplots(down, across, squeeze=False, **options).ravel())
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def entitle(axes: Any, title: str) -> None:
    across = axes.get_subplotspec().get_geometry()[1]
    axes.set_title(textwrap.fill(title, max(16, 90 // across)))


def scale(figure: Figure, log: str) -> None:
    """Logarithmic axes with plain numbers. Where values reach 0, the first stretch is linear."""
    for letter, axes in itertools.product(log, figure.axes):
        sharing = getattr(axes, f"get_shared_{letter}_axes")().get_siblings(axes)
        drawn = [line for each in sharing for line in each.lines if line.get_transform() is each.transData]
        values = np.concatenate([[], *(np.ravel(getattr(line, f"get_{letter}data")()) for line in drawn)])
        if not (values > 0).any() or np.nanmin(values) < 0:
            continue
        top, least = np.nanmax(values), values[values > 0].min()
        linear = 10 ** math.floor(math.log10(max(least, top / 1e4)))
        options = (
            {"value": "symlog", "linthresh": linear, "linscale": 0.7}
            if np.nanmin(values) < linear
            else {"value": "log"}
        )
        getattr(axes, f"set_{letter}scale")(**options)
        getattr(axes, f"set_{letter}lim")(-linear / 10 if len(options) > 1 else least / 1.5, top * 1.5)
        axis = getattr(axes, f"{letter}axis")
        if len(options) == 1 and top / least < 300:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if top / least < 30 else (1, 3)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(ticker.NullLocator())


def lend_fonts(figure: Any) -> str:
    """Give texts the installed fonts that have what the usual one lacks. Returns the characters that none has."""
    texts, usual = figure.findobj(Text), font_manager.findfont(font_manager.FontProperties())
    lacking = {letter for each in texts for letter in each.get_text() if not letter.isascii()}
    families = []
    for path in [usual, *(each.fname for each in font_manager.fontManager.ttflist if "LastResort" not in each.fname)]:
        if lacking and os.path.exists(path):
            font = font_manager.get_font(path)
            if (found := lacking & set(map(chr, font.get_charmap()))) or path == usual:
                families.append(font.family_name)
                lacking -= found
    for each in texts if len(families) > 1 else ():
        each.set_fontfamily(families)
    return "".join(sorted(lacking))


class Legend:
    """One legend under the figure. A label has the same look in every panel."""

    def __init__(self) -> None:
        self.handles: dict[str, Any] = {}

    def plot(self, axes: Any, label: str, x: Any, y: Any, **options: Any) -> str:
        style = styles.line_style([*self.handles, label].index(label), **options, **looks.current().colour(label))
        self.handles[label] = axes.plot(x, y, **style)[0]
        return style["color"]

    def draw(self, figure: Figure) -> Figure:
        if len(self.handles) > 1:
            across = max(1, int(figure.get_figwidth() * 14) // (max(map(len, self.handles)) + 8))
            rows = math.ceil(len(self.handles) / across)
            across = math.ceil(len(self.handles) / rows)
            figure.set_figheight(figure.get_figheight() + 0.18 * rows)
            figure.legend(list(self.handles.values()), list(self.handles), loc="outside lower center", ncols=across)
        return figure


def grid(
    table: pd.DataFrame, measures: Sequence[str], by: Sequence[str]
) -> tuple[Figure, Iterator[tuple[Any, str, pd.DataFrame]]]:
    """A panel for each measure and each part of the table. With several of both, a row is one measure."""
    parts = split(table, by, MOST_PANELS // len(measures))
    both = len(parts) > 1 and len(measures) > 1
    figure, axes = panels(len(parts) * len(measures), len(parts) * both, sharey="row" if both else len(measures) == 1)

    def cells() -> Iterator[tuple[Any, str, pd.DataFrame]]:
        for at, panel in enumerate(axes):
            (label, part), measure = parts[at % len(parts)], measures[at // len(parts)]
            entitle(panel, label * (at < len(parts)))
            if len(parts) == 1 or panel.get_subplotspec().is_first_col():
                panel.set_ylabel(name(measure))
            yield panel, measure, part

    return figure, cells()
