"""A study file's content as nested tables: reading it, writing it, and changing its keys."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from curricula import InputError
from simnet.runtime import files
from studies.spec import design

MAX_BYTES = 2**24


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 2**20} MB, the limit for a study file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def dumps(document: dict[str, Any]) -> str:
    """TOML whose tables read back in the same order, which tasks, levels and factors depend on."""
    written = tomlkit.document()
    for key, value in document.items():
        if value and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            written[key] = tomlkit.items.AoT(list(map(_section, value)))  # as [[claims]], to which a user can add
        else:
            written[key] = _section(value) if isinstance(value, dict) else _inline(value)
    return written.as_string()


def _section(table: dict[str, Any]) -> Any:
    """TOML puts sections after plain values, so a table that comes before one of those is written inline."""
    last = max((i for i, value in enumerate(table.values()) if not isinstance(value, dict)), default=-1)
    section = tomlkit.table()
    for i, (key, value) in enumerate(table.items()):
        section[key] = _section(value) if i > last else _inline(value)
    return section


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        (table := tomlkit.inline_table()).update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        (array := tomlkit.array()).extend(map(_inline, value))
        return array.multiline(len(array.as_string()) > 100)
    return value


def settings_hash(document: dict[str, Any]) -> str:
    """Of all that shapes a folder's tables, as opposed to their presentation."""
    keys = (*design.SETTINGS, *design.NAMED, "factors", "cells", "exclude")
    return files.fingerprint(json.dumps({key: document[key] for key in keys if key in document}, default=str))


def plain(value: Any) -> Any:
    """Python's values as a study file would hold them."""

    def convert(each: Any) -> Any:
        if isinstance(each, np.ndarray | np.generic | range):
            return np.asarray(each).tolist()
        if isinstance(each, os.PathLike):
            return os.fspath(each)
        raise InputError(f"a study holds numbers, text, lists and tables, not a {type(each).__name__}")

    return json.loads(
        json.dumps(value, default=convert), object_hook=lambda t: {k: v for k, v in t.items() if v is not None}
    )


def changed(document: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """With a new value for a dotted key."""
    if key == "replications":
        return _everywhere(document, key, value)
    path = tuple(key.split("."))
    if level := next(design.overriders(document, path), None):
        raise InputError(
            f"setting {key} would not reach {level}, which has its own: set {'.'.join([level, *path[1:]])}"
        )
    return design.replaced(document, path, value)


def _everywhere(document: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Set a key for the study, and for each level of a factor that has its own."""
    factors = document.get("factors")
    for factor, levels in factors.items() if isinstance(factors, dict) else ():
        for name, level in levels.items() if isinstance(levels, dict) else ():
            if isinstance(level, dict) and key in level:
                document = design.replaced(document, ("factors", factor, name, key), value)
    return document | {key: value}
