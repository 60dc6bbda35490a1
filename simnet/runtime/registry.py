"""Parts by name. Built-in parts and users' plug-ins register in the same way."""

import contextlib
import hashlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar

from curricula import InputError, checks

_PACKAGES = ("curricula", "simnet", "evolve", "studies")


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """Something that a description names. It equals its name, so `rule.loss == "squared"` works."""

    name: str
    built_in: bool

    def content(self) -> list[Any]:
        """What tells it from another part of the same name."""
        return [getattr(self, each.name) for each in fields(self) if each.compare]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Part):
            return self is other or (type(self) is type(other) and self.content() == other.content())
        return self.name == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return repr(self.name)


@dataclass(frozen=True, eq=False, repr=False)
class Code(Part):
    """A part that is ordinary Python. A failure in it names its file and line."""

    function: Callable[..., Any] = field(compare=False)
    source: str
    """A hash of its text."""

    @staticmethod
    def of(function: Callable[..., Any], name: str | None = None) -> "Code":
        """The part for a function or a class."""
        name = name or str(getattr(function, "__name__", type(function).__name__))
        try:
            text = inspect.getsource(function)
        except (OSError, TypeError):  # typed at a prompt
            code = getattr(function, "__code__", None)
            text = repr((code.co_code, code.co_consts, code.co_names)) if code else name
        return Code(name, is_built_in(function), function, hashlib.sha256(text.encode()).hexdigest())

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with contextlib.nullcontext() if self.built_in else blaming(self.function):
            return self.function(*arguments, **options)


def is_built_in(function: Any) -> bool:
    """Whether a function or class is this project's own."""
    return str(getattr(function, "__module__", "")).partition(".")[0] in _PACKAGES


def place_of(function: Any) -> tuple[str, int]:
    """The file and the first line of a function, or of a class's first method."""
    members = [function, *vars(function).values()] if isinstance(function, type) else [function]
    codes = (getattr(getattr(each, "__func__", each), "__code__", None) for each in members)
    return next(((code.co_filename, code.co_firstlineno) for code in codes if code), ("a plug-in", 1))


def located(error: BaseException, file: str, line: int = 1) -> InputError:
    """An error of a user's code, at the last line of `file` that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    if isinstance(error, SyntaxError) and error.filename == file:
        return InputError(f"{file}, line {error.lineno}: {error.msg}")
    if isinstance(error, InputError) and str(error).startswith(f"{file}, line "):
        return error
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(f"{file}, line {lines[-1] if lines else line}: {' '.join(cause.split())}")


@contextlib.contextmanager
def blaming(function: Any) -> Iterator[None]:
    """Around a call of a user's function, and the checks on what it returns."""
    try:
        yield
    except Exception as error:
        raise located(error, *place_of(function)) from error


Kind = TypeVar("Kind", bound=Part)


class Registry(Generic[Kind]):
    """The parts of one kind."""

    def __init__(self, kind: str) -> None:
        self.kind, self.parts = kind, dict[str, Kind]()
        self.reserved: set[str] = set()
        """Other names that a user's part may not take."""
        REGISTRIES[kind] = self

    def __getitem__(self, name: Any) -> Kind:
        """A part by its name, or by the function that was registered. A part stands for itself."""
        if isinstance(name, Part):
            return name  # type: ignore[return-value]
        return self.parts[checks.one_of(self.kind, getattr(name, "__name__", name), self.parts)]

    def add(self, part: Kind) -> None:
        """A user's part replaces an earlier one of the user's, as when a notebook's cell is run again."""
        taken = part.name in self.reserved or (part.name in self.parts and self.parts[part.name].built_in)
        if taken and not part.built_in:
            raise InputError(f"the name {part.name!r} is built in: give the {self.kind} another")
        self.parts[part.name] = part

    def decorator(self, build: Callable[..., Kind], function: Any, options: dict[str, Any]) -> Any:
        """For use with or without options. `build` makes the part of the function, which is returned unchanged."""

        def register(function: Any) -> Any:
            with blaming(function):
                self.add(build(function, **options))
            return function

        return register if function is None else register(function)


REGISTRIES: dict[str, Registry[Any]] = {}
UsersParts = tuple[tuple[str, Part], ...]


def users_parts() -> UsersParts:
    """Every registered part that is not built in, with its kind."""
    return tuple((kind, part) for kind, each in REGISTRIES.items() for part in each.parts.values() if not part.built_in)


def install(parts: UsersParts) -> None:
    """Register parts that came from another process."""
    for kind, part in parts:
        REGISTRIES[kind].add(part)
