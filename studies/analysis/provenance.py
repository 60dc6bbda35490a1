"""`provenance.json`: what a results folder holds, what made it, and the checksums of its tables."""

import datetime
import hashlib
import importlib.metadata
import json
import platform
import sys
from pathlib import Path
from typing import Any

from curricula import InputError
from simnet.runtime import files

FORMAT = 2
NAME = "provenance.json"
_PACKAGES = ("simnet-curricula", "numpy", "numba", "llvmlite", "pandas", "scipy", "deap")


class Unreadable(InputError):
    """The file is missing, damaged, or someone else's."""


def read(folder: Path) -> dict[str, Any]:
    """A folder's provenance, if it is of a format that this release knows."""
    try:
        provenance = json.loads((folder / NAME).read_text(encoding="utf-8"))
        version, _, _ = int(provenance["format"]), provenance["keys"], provenance["engine_version"]
    except (OSError, ValueError, KeyError, TypeError):
        if any(folder.glob("units/*.npz")):
            raise Unreadable(_damaged(folder, NAME)) from None
        raise Unreadable(f"{folder} is not a results folder: it has no {NAME} from simnet") from None
    files.check_format(folder, version, FORMAT)
    return provenance


def write(folder: Path, **facts: Any) -> None:
    """The facts, with the format, the time and the versions of what is running."""
    packages = [*_PACKAGES, *(["torch"] if "torch" in sys.modules else [])]
    provenance = {
        "format": FORMAT,
        "written": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        **facts,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": {name: importlib.metadata.version(name) for name in packages},
    }
    files.write_text(folder / NAME, json.dumps(provenance, indent=1) + "\n")


def checksums(folder: Path, names: list[str]) -> dict[str, str]:
    """Parquet has no checksum of a whole file, so a flipped bit would read as another number."""
    found = {}
    for name in names:
        with (folder / name).open("rb") as file:
            found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def verify(folder: Path, provenance: dict[str, Any], name: str) -> None:
    """Raise if a file is not as it was written. Format 1 kept no checksums."""
    expected = provenance.get("checksums", {}).get(name)
    if expected and not ((folder / name).is_file() and checksums(folder, [name])[name] == expected):
        raise InputError(_damaged(folder, name))


def _damaged(folder: Path, name: str) -> str:
    return f"{folder / name} is damaged or missing: simnet run {folder} rebuilds it from the stored work"
