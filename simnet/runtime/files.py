"""Files that are written whole or not at all, and that hold plain data."""

import contextlib
import dataclasses
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from curricula import Environment, InputError
from simnet.runtime.registry import Part

PARTIAL = ".simnet-partial"
"""The ending of a file that is still being written."""


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is complete and on the disk."""
    partial = Path(path).with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, os.strerror(error.errno) if error.errno else str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_arrays(path: str | os.PathLike[str], header: dict[str, Any], **arrays: Any) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


def read_arrays(path: str | os.PathLike[str], what: str, newest: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The zip format's checksums catch a file that is cut off or damaged."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        version = int(header["format"])
    except Exception as error:  # a damaged zip file can raise almost anything
        raise InputError(f"cannot read {path} as {what}: {error}") from None
    check_format(path, version, newest)
    return header, arrays


def check_format(path: str | os.PathLike[str], version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} has format {version}, from a later release: upgrade simnet-curricula")


def fingerprint(*values: Any, aliases: dict[str, str] | None = None) -> str:
    """A hash of descriptions. Fields at their defaults are left out, so that a new setting changes no old hash.

    `aliases` gives the names that classes had when an older file was written.
    """

    def plain(value: Any) -> Any:
        if isinstance(value, Environment):
            return value.digest
        if isinstance(value, Part):
            return value.name if value.built_in else value.content()
        if isinstance(value, np.generic):
            return value.item()
        if dataclasses.is_dataclass(value):
            fields = {
                f.name: getattr(value, f.name) for f in dataclasses.fields(value) if getattr(value, f.name) != f.default
            }
            return [(aliases or {}).get(type(value).__name__, type(value).__name__), fields]
        return value.hex() if isinstance(value, bytes) else f"{value.__module__}.{getattr(value, '__qualname__', '')}"

    return hashlib.sha256(json.dumps(values, default=plain, sort_keys=True).encode()).hexdigest()[:24]
