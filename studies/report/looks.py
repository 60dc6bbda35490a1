"""A study's own names, colours and sizes for its figures."""

import contextlib
import contextvars
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from simnet.runtime.styles import in_words
from studies.analysis import statistics
from studies.spec import schema


@dataclass
class Look:
    """A style, while a figure is drawn in it."""

    style: schema.Style = field(default_factory=schema.Style)
    used: set[str] = field(default_factory=set)
    """The keys of its tables that named something, as "levels.NAME"."""

    def _own(self, table: str, key: Any) -> str | None:
        self.used.add(f"{table}.{key}")
        return getattr(self.style, table).get(str(key))

    def label(self, name: str, usual: str | None = None) -> str:
        """That of a measure or a factor."""
        return self._own("labels", name) or usual or in_words(name)

    def level(self, value: Any, usual: str) -> str:
        """The name of a factor's level, or of a task."""
        return self._own("levels", f"{value:g}" if isinstance(value, float) else value) or usual

    def colour(self, label: str) -> dict[str, str]:
        """Matplotlib's option for a line or a row whose label has a level with a colour of its own."""
        for key, colour in self.style.colours.items():
            shown = self.style.levels.get(key, key)
            if any(
                part == shown or (key[:1].isdigit() and part.endswith(f" {key}"))
                for part in (label, *label.split(", "))
            ):
                self.used.add(f"colours.{key}")
                return {"color": colour}
        return {}

    def described(self, levels: dict[str, Any]) -> str:
        """Some factors' levels."""
        words = []
        for name, value in levels.items():
            usual = self.label(value) if name == "measure" else statistics.level(self.label(name), value)
            words.append(self.level(value, usual))
        return ", ".join(words) or "all"

    def finish(self, figure: Any) -> None:
        """Give a drawn figure its size, limits, labels and panel letters."""
        style, panels = self.style, [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
        if style.size:
            figure.set_size_inches(style.size)
        for axes in panels:
            axes.set(**style.model_dump(include={"xlim", "ylim"}, exclude_none=True))
            for axis, label in ((axes.xaxis, style.xlabel), (axes.yaxis, style.ylabel)):
                if label is not None and axis.get_label_text():
                    axis.set_label_text(label)
        for axes, letter in zip(panels, string.ascii_lowercase if style.letters else ""):
            axes.annotate(letter, (0, 1), (-10, 6), xycoords="axes fraction", textcoords="offset points", weight="bold")


_current: contextvars.ContextVar[Look] = contextvars.ContextVar("look")


def current() -> Look:
    """That of the figure that is being drawn."""
    return _current.get(None) or Look()


@contextlib.contextmanager
def using(style: schema.Style) -> Iterator[Look]:
    """Around the drawing of one figure."""
    token = _current.set(look := Look(style))
    try:
        yield look
    finally:
        _current.reset(token)
