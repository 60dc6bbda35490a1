"""A results folder as a store of finished chunks: who owns it, what it holds, and adding to it."""

import contextlib
import hashlib
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from curricula import InputError
from evolve.generations import joined
from simnet.learning.cohort import ENGINE_VERSION
from simnet.runtime import files
from studies.analysis import provenance
from studies.analysis.provenance import FORMAT
from studies.execution.chunks import Chunk, Tables
from studies.spec import building, documents
from studies.spec.study import Study

_LOCK = ".simnet-lock"


class Stored(NamedTuple):
    """A piece of a chunk. A checkpoint of evolution has its job's lineage for a key."""

    key: str
    generations: int
    """Those that a checkpoint has lived, and otherwise 0."""
    start: int
    stop: int


def _keys(study: Study) -> set[str]:
    return {key for each in study.conditions for key in (each.job.key, each.job.lineage)}


def _earlier(folder: Path, study: Study) -> dict[str, Any]:
    """A folder's provenance, or nothing. If that is damaged, the chunks say which conditions the folder holds."""
    try:
        return provenance.read(folder)
    except provenance.Unreadable:
        keys: set[str] = set()
    for path in folder.glob("units/*.npz"):
        with contextlib.suppress(InputError, KeyError):
            keys |= {Stored(*piece).key for piece in files.read_arrays(path, "a unit", FORMAT)[0]["pieces"]}
    if study.folder.resolve() == folder.resolve():  # its own study may have dropped some that were never finished
        keys = keys & _keys(study) or keys
    return {"engine_version": ENGINE_VERSION, "keys": sorted(keys)} if keys else {}


def conflict(folder: Path, study: Study) -> str | None:
    """Why the study may not go into this folder. It may if the folder is empty, or holds some of its conditions."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        return "it is a file"
    try:
        stored = _earlier(folder, study)
    except InputError as error:
        return str(error)
    if not stored:
        foreign = [
            path.name for path in folder.iterdir() if path.name != _LOCK and not path.name.endswith(files.PARTIAL)
        ]
        return f"it holds other files, such as {min(foreign)!r}" if foreign else None
    if stored["engine_version"] != ENGINE_VERSION:
        return "it was trained by another version of the engine, whose numbers must not be mixed with these"
    if not set(stored["keys"]) <= _keys(study):
        return "it holds a different study: a setting, the seed, a plug-in or the data differ, or a condition is gone"
    return None


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system drops this lock when the process dies, so a killed run leaves no stale one."""
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{folder} is busy: another run is writing to it") from None
    try:
        yield
    finally:
        lock.release()


class Store:
    def __init__(self, folder: Path, study: Study) -> None:
        self.folder, self.study = folder, study
        self.chunks: dict[Path, list[Stored]] = {}
        self.columns: dict[str, dict[str, None]] = defaultdict(dict)
        """The columns that each table has in any chunk."""
        self.damaged, self.changed = 0, False
        self.edited: Path | None = None
        """Where a `study.toml` that the user had edited was put aside."""
        self._hashes: dict[str, str] = {}
        self._spans: dict[tuple[str, int], list[tuple[int, int, Path]]] = defaultdict(list)
        self._mutex = threading.Lock()

    def check(self) -> None:
        if cause := conflict(self.folder, self.study):
            raise InputError(f"cannot use {self.folder}, because {cause}. Choose another folder with --out")

    def scan(self) -> None:
        """Find the finished chunks. One that is damaged, or that repeats another's work, is dropped."""
        for path in sorted(self.folder.glob("units/*.npz")):
            try:
                header, _ = files.read_arrays(path, "a unit", FORMAT)
                pieces = [Stored(*piece) for piece in header["pieces"]]
                sound = all(
                    range(p.start, p.stop) in self.missing(p.key, p.generations, p.stop, p.start) for p in pieces
                )
            except InputError:
                sound = False
            if sound:
                self._note(path, pieces, header)
            else:
                path.unlink()
                self.damaged += 1

    def begin(self, **facts: Any) -> None:
        """Claim the folder, and record the study so that it can be rerun from here."""
        path, earlier = self.folder / "study.toml", _earlier(self.folder, self.study)
        if not earlier:
            self.record(complete=False, **facts)
        for partial in self.folder.rglob(f"*{files.PARTIAL}"):
            partial.unlink()
        for plugin in self.study.plugins:
            with files.replacing(self.folder / "plugins" / plugin.digest[:12] / plugin.name) as partial:
                partial.write_bytes(plugin.content)
        document = self._with_own_data(self.study.document)
        text = documents.dumps(document)
        self._hashes = {"study": files.fingerprint(text.encode()), "settings": documents.settings_hash(document)}
        found = files.fingerprint(path.read_bytes()) if path.exists() else None
        if found not in (None, earlier.get("study"), self._hashes["study"]):
            self.edited = Path(shutil.copy(path, self.folder / f"study-edited-{found}.toml"))
        self.changed = found != self._hashes["study"]
        # Added conditions bind the folder only once they are finished, so one that was added by mistake can be dropped.
        self.record(complete=False, **facts, **({"keys": earlier["keys"]} if earlier else {}))
        files.write_text(path, text)

    def record(self, **facts: Any) -> None:
        """Write the folder's provenance."""
        keys = [each.job.lineage for each in self.study.conditions]
        data = {each.env.content_digest: each.world for each in self.study.conditions}
        provenance.write(
            self.folder, engine_version=ENGINE_VERSION, **{"keys": keys, **self._hashes, **facts}, data=data
        )

    def _with_own_data(self, node: Any, key: str = "") -> Any:
        if key == "environment" or (key == "order" and isinstance(node, dict) and "file" in node):
            return building.with_files(node, self._copy)
        if isinstance(node, list) and key not in ("tables", "claims", "figures"):
            return [self._with_own_data(each, key) for each in node]
        if not isinstance(node, dict) or key in ("tables", "claims", "figures"):
            return node
        return {
            name: self._with_own_data(each, "environment" if key == "environments" else name)
            for name, each in node.items()
        }

    def _copy(self, name: str) -> str:
        if not (source := self.study.folder / name).is_file():  # a default that every level overrides
            return name
        content = source.read_bytes()
        relative = Path("data", hashlib.sha256(content).hexdigest()[:12], source.name)
        with files.replacing(self.folder / relative) as partial:
            partial.write_bytes(content)
        return relative.as_posix()

    def missing(self, key: str, generations: int, stop: int, start: int = 0) -> list[range]:
        """The replications that no chunk holds."""
        gaps = []
        for first, end, _ in [*sorted(self._spans.get((key, generations), [])), (stop, stop, None)]:
            if start < min(first, stop):
                gaps.append(range(start, min(first, stop)))
            start = max(start, end)
        return gaps

    def add(self, chunk: Chunk, tables: Tables) -> None:
        """Store a finished chunk."""
        lived = chunk.generations.stop if chunk.generations else 0
        pieces = [Stored(job.lineage if lived else job.key, lived, start, stop) for job, start, stop in chunk.pieces]
        header = {"format": FORMAT, "pieces": pieces, "tables": {name: list(table) for name, table in tables.items()}}
        arrays = {f"{name}{i}": column for name, table in tables.items() for i, column in enumerate(table.values())}
        path = self.folder / "units" / f"{files.fingerprint(pieces)}.npz"
        files.write_arrays(path, header, **arrays)
        self._note(path, pieces, header)

    def _note(self, path: Path, pieces: list[Stored], header: dict[str, Any]) -> None:
        with self._mutex:
            self.chunks[path] = pieces
            for piece in pieces:
                self._spans[piece.key, piece.generations].append((piece.start, piece.stop, path))
            for name, columns in header["tables"].items():
                self.columns[name] |= dict.fromkeys(columns)

    def read(self, path: Path) -> Tables:
        header, arrays = files.read_arrays(path, "a unit", FORMAT)
        return {
            name: {c: arrays[f"{name}{i}"] for i, c in enumerate(columns)} for name, columns in header["tables"].items()
        }

    def lived(self, lineage: str, most: int, runs: int) -> np.ndarray:
        """For each run, the generations of its latest checkpoint that has no more than `most`."""
        lived = np.zeros(runs, np.int64)
        for generations in sorted(each for key, each in self._spans if key == lineage and each <= most):
            for start, stop, _ in self._spans[lineage, generations]:
                lived[start:stop] = generations
        return lived

    def checkpoint(self, lineage: str, generations: int, runs: range) -> Tables:
        """These runs after so many generations, numbered from 0."""
        parts = defaultdict(list)
        for start, stop, path in sorted(self._spans[lineage, generations]):
            for name, table in self.read(path).items() if start < runs.stop and runs.start < stop else ():
                position = table["replication"] + start - runs.start
                own = (position >= 0) & (position < len(runs))
                parts[name].append({c: values[own] for c, values in (table | {"replication": position}).items()})
        return {name: joined(tables) for name, tables in parts.items()}
