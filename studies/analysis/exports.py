"""Files for people to open. On Windows, one that is open in a spreadsheet can be neither replaced nor removed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from curricula import InputError


class Exports:
    """A locked file holds up nothing else. It is named in an error once all the rest is done."""

    def __init__(self) -> None:
        self._locked: set[Path] = set()

    def __enter__(self) -> "Exports":
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        if self._locked and failure is None:
            names = ", ".join(map(str, sorted(self._locked)))
            advice = "Close it and repeat the command, which trains nothing again. All else is up to date"
            raise InputError(f"cannot replace {names}: it is open in another program, or read-only. {advice}")

    @contextlib.contextmanager
    def changing(self, path: Path) -> Iterator[Path]:
        """Around the writing or the removal of a file."""
        try:
            yield path
            self._locked.discard(path)
        except PermissionError:
            self._locked.add(path)
