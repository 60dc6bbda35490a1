"""Run a study: plan what is missing, train it, assemble the tables, draw the report."""

import contextlib
import errno
import itertools
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from curricula import Environment, InputError
from simnet.runtime import devices, threads
from studies.analysis import provenance
from studies.analysis.exports import Exports
from studies.execution import cluster, store
from studies.execution.assembly import assemble
from studies.execution.chunks import Chunk, Tables, execute
from studies.execution.placing import placed
from studies.execution.planning import Estimate, Planner
from studies.execution.store import Store
from studies.report import remove_report, write_report
from studies.report.results import Results
from studies.spec import methods
from studies.spec.study import Paths, Study, read


class Watcher:
    """Hears how a run is going. This one keeps quiet."""

    def planned(self, estimate: Estimate, workers: int, redone: int, card: str | None) -> None: ...

    def trained(self, networks: int) -> None: ...

    def note(self, text: str) -> None: ...


def default_folder(study: Study) -> Path:
    """`results/NAME`, or the first of `NAME-2`, `NAME-3`... that holds nothing else."""
    names = itertools.chain([study.name], (f"{study.name}-{i}" for i in itertools.count(2)))
    return next(folder for name in names if not store.conflict(folder := Path("results", name), study))


def run(
    study: Study | str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    replications: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Paths = (),
    only: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: str | None = None,
    scheduler: Any = None,
    report: bool | None = None,
    watcher: Watcher | None = None,
) -> Results:
    """Run a study, given as for `studies.read`, into the folder `out`, or resume it there.

    Without `out` the tables last as long as the results object, and no report is drawn.
    `only` maps factors to the levels to run now. A later run adds the rest.
    `scheduler` is a Dask scheduler's address or a `distributed.Client`.
    `replications`, `seed`, `set` and `plugins` are as in `studies.read`, and `workers` and `device` as in
    `simnet.train`. `report` says whether to draw one.

    >>> len(studies.run("what-where", replications=6, only={"curriculum": "both"}).final)
    24
    """
    watcher = watcher or Watcher()
    if not isinstance(study, Study):
        study = read(study, replications=replications, seed=seed, set=set, plugins=plugins)
    elif (replications, seed, set) != (None, None, None) or plugins:
        raise InputError("give replications, seed, set and plugins to studies.read, when the study is read")
    chosen, device, workers = study.only(only or {}), devices.check(device), threads.resolve_workers(workers)
    folder = Path(tempfile.mkdtemp(prefix="simnet-") if out is None else out)
    try:
        with contextlib.ExitStack() as stack:
            if out is None:
                stack.push(lambda failed, *_: shutil.rmtree(folder) if failed else None)
            remote = None if scheduler is None else cluster.Cluster(stack.enter_context(cluster.connected(scheduler)))
            chosen, card = placed(chosen, device, remote.find if remote else devices.find)
            exports = stack.enter_context(Exports())
            _fill(stack, exports, Planner(study, chosen), folder, workers, remote, card, watcher)
            results = Results(folder)
            if out is not None if report is None else report:
                for line in write_report(results, exports):
                    watcher.note(line)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Finished work is kept: make room, and the same command resumes"
            raise InputError(
                f"the disk is full, so {error.filename or folder} could not be written. {advice}"
            ) from None
        raise InputError(f"cannot use {error.filename or folder}: {error.strerror or error}") from None
    if out is None:
        weakref.finalize(results, shutil.rmtree, folder, ignore_errors=True)
    return results


def _fill(
    stack: contextlib.ExitStack,
    exports: Exports,
    planner: Planner,
    folder: Path,
    workers: int,
    remote: cluster.Cluster | None,
    card: devices.Card | None,
    watcher: Watcher,
) -> None:
    study = planner.study
    started, chunks = time.perf_counter(), Store(folder, study)
    chunks.check()
    if not folder.exists():
        planner.check_room(folder, 1.0, workers)
    folder.mkdir(parents=True, exist_ok=True)
    stack.enter_context(store.locked(folder))
    chunks.check()  # another run may have come and gone since
    chunks.scan()
    estimate, done = planner.estimate(chunks), 0
    planner.check_room(folder, estimate.networks / estimate.total, workers)
    final = "networks" if study.evolves or all(each.env.cued for each in study.conditions) else "tasks"
    device = ", ".join([*(["cluster"] if remote else []), *([card.name] if card else [])]) or devices.CPU
    facts = {"final": final, "device": device, "left_out": study.left_out, "methods": methods.paragraph(study)}
    chunks.begin(**facts)
    if chunks.edited:
        watcher.note(f"{folder / 'study.toml'} had been edited, and is kept as {chunks.edited.name}.")
    if chunks.changed or estimate.networks:
        remove_report(folder, exports)
    cores = cluster.threads_of(remote.client) if remote else workers
    watcher.planned(estimate, cores, chunks.damaged, card.name if card else None)

    def finished(chunk: Chunk, tables: Tables) -> None:
        nonlocal done
        chunks.add(chunk, tables)
        search = chunk.pieces[0].job.search
        done += len(chunk) * (len(chunk.generations) * search.population * search.lives if search else 1)
        watcher.trained(done)

    while ready := planner.ready(chunks):
        if remote:
            remote.run(ready, finished)
            continue
        at_once = min(workers, len(ready), card.lanes if card else workers)

        def work(item: tuple[Environment, Chunk], inner: int = workers // at_once) -> None:
            finished(item[1], execute(*item, inner))

        with threads.serial_libraries:
            threads.in_parallel(work, ready, at_once)
    facts["checksums"] = provenance.checksums(folder, assemble(chunks, final, exports))
    chunks.record(complete=True, seconds=round(time.perf_counter() - started, 2), trained=estimate.networks, **facts)
