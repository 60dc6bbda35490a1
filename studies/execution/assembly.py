"""From stored chunks to a folder's tables. Histories stream through, one chunk at a time."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import simnet
from curricula import Environment
from simnet.learning.cohort import Outcome
from simnet.learning.syllabus import Syllabus
from simnet.model import wiring
from simnet.model.base import ABSENT
from simnet.model.ports import Ports
from simnet.results import tables
from simnet.results.tables import Columns
from simnet.runtime import files
from studies.analysis.curves import ALL, Curves
from studies.analysis.exports import Exports
from studies.analysis.folder import save_table, write_csv
from studies.execution.chunks import MAX_DRAWN, Tables
from studies.execution.store import Store, Stored
from studies.spec.study import Study

_STREAMS = {"records": "history.parquet", "along": "diagnostics_history.parquet"}
_SPREADSHEETS = (
    "networks",
    "tasks",
    "phases",
    "units",
    "absent",
    "generations",
    "population",
    "learning",
    "scaling",
    "items",
    "task_ends",
)


def assemble(store: Store, final: str, exports: Exports) -> list[str]:
    """Returns the names of the files that `studies.load` reads. `final` names the table that becomes `final.csv`."""
    study, excluded = store.study, _excluded(store)
    curves = {"curves": Curves(len(study.conditions), "epoch")}
    if any(each.job.cohort.counts_trials for each in study.conditions) or any(
        figure.axis == "trials" for figure in study.presentation.figures
    ):
        curves["trial_curves"] = Curves(len(study.conditions), "presentations")
    small: dict[str, list[pd.DataFrame]] = defaultdict(list)
    kept: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        streams = {name: _Stream(stack, store, name) for name in _STREAMS if name in store.columns}
        for stored, condition, replication in _units(store):
            for name, table in _frames(study, stored, condition):
                table = _placed(table, condition, replication)
                (streams[name].write if name in streams else small[name].append)(table)
            for index in np.unique(condition[condition >= 0]).tolist() if "weights" in stored else ():
                kept[index].append(
                    (replication[condition == index], stored["weights"]["parameters"][condition == index])
                )
            left_out = pd.MultiIndex.from_arrays([condition, replication]).isin(excluded) if len(excluded) else False
            for each in curves.values():
                _add_curves(study, stored, np.where(left_out, -1, condition), replication, each)
    found = {name: _ordered(name, pd.concat(parts, ignore_index=True)) for name, parts in small.items()}
    for index, parts in kept.items():
        _save_networks(store, index, parts, found["networks"].query("condition == @index"))
    for name in {"networks", "tasks"} & set(found) if study.presentation.exclude else ():
        found[name]["excluded"] = pd.MultiIndex.from_frame(found[name][["condition", "replication"]]).isin(excluded)
    if not study.evolves:
        found |= {name: each.table() for name, each in curves.items()} | _wirings(study)
        found["chance"] = _chance(study)
    found |= _choices(study)
    found["conditions"] = study.factors.assign(world=[each.world for each in study.conditions])
    for stale in store.folder.glob("tables/*.parquet"):
        stale.unlink()
    for name, table in found.items():
        save_table(store.folder, name, table)
    for name in (name for name in _SPREADSHEETS if name in found):
        with exports.changing(store.folder / f"{'final' if name == final else name}.csv") as path:
            write_csv(path, found[name], study.factors)
    return [
        *(f"tables/{name}.parquet" for name in found),
        *(_STREAMS[name] for name in streams),
        *(f"networks/{i}.npz" for i in kept),
    ]


def _units(store: Store) -> Iterator[tuple[Tables, np.ndarray, np.ndarray]]:
    """Each chunk's tables, with the condition and replication of each of its networks."""
    holders = defaultdict(list)
    for index, each in enumerate(store.study.conditions):
        holders[each.job.key].append(index)
    for path, pieces in sorted(store.chunks.items(), key=lambda item: (holders[item[1][0].key], item[1][0])):
        if not any(holders[piece.key] for piece in pieces):  # a checkpoint, or a condition that was dropped
            continue
        stored = store.read(path)
        for condition, replication in _owners(store.study, holders, pieces):
            yield stored, condition, replication


def _placed(table: pd.DataFrame, condition: np.ndarray, replication: np.ndarray) -> pd.DataFrame:
    """With positions in a chunk turned into conditions and replications."""
    position = table["replication"].to_numpy()
    table = table.assign(condition=condition[position], replication=replication[position])
    return table if (condition >= 0).all() else table[table["condition"] >= 0]


def _owners(
    study: Study, holders: dict[str, list[int]], pieces: list[Stored]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The condition (or -1) and replication of each of a chunk's networks; again for conditions that are twins."""
    replication = np.concatenate([np.arange(piece.start, piece.stop, dtype=np.int32) for piece in pieces])
    sizes = [piece.stop - piece.start for piece in pieces]
    for twin in range(max(len(holders[piece.key]) for piece in pieces)):
        indices = [(holders[piece.key][twin:] or [-1])[0] for piece in pieces]
        wanted = replication < np.repeat([study.conditions[i].replications for i in indices], sizes)
        condition = np.where(wanted, np.repeat(indices, sizes), -1).astype(np.int32)
        if (condition >= 0).any():
            yield condition, replication


def _frames(study: Study, stored: Tables, condition: np.ndarray) -> Iterator[tuple[str, pd.DataFrame]]:
    for name, columns in stored.items():
        if name == "records":
            records = (columns[each] for each in ("replication", "phase", "epoch", "presentations", "values"))
            diverged, none = stored["networks"]["status"] != "ok", np.zeros(0)
            own = study.conditions[condition.max()]
            outcome = Outcome(none, diverged, *records, none, none, own.job.cohort.measure_names)  # type: ignore[call-arg, arg-type]
            yield name, tables.history(own.env, outcome)
            yield "task_ends", tables.ends(own.env, outcome).astype({"task": str}).drop(columns="status")
            yield "network_ends", _network_ends(own.env, outcome, stored.get("along"))
        elif name != "weights":
            yield name, pd.DataFrame(columns)


def _network_ends(env: Environment, outcome: Outcome, along: Columns | None) -> pd.DataFrame:
    """The measures over all tasks as each phase ended, with the diagnostics that were taken along training."""
    ends = outcome.ends
    times = {"replication": outcome.network[ends], "phase": outcome.phase[ends], "epoch": outcome.epoch[ends]}
    table = pd.DataFrame(
        times
        | {"presentations": outcome.presentations[ends]}
        | tables.totals(env, outcome.values[ends], outcome.measures)
    )
    if along is None:
        return table
    diagnosed = pd.DataFrame({name: values for name, values in along.items() if name in times or name not in table})
    return table.merge(
        diagnosed.drop_duplicates(["replication", "phase"], keep="last").drop(columns="epoch"), how="left"
    )


def _save_networks(store: Store, index: int, parts: list[tuple[np.ndarray, np.ndarray]], rows: pd.DataFrame) -> None:
    """One condition's networks, from (replications, parameters), as `run.save` would write them."""
    env, cohort = store.study.conditions[index].env, store.study.conditions[index].job.cohort
    replications, parameters = map(np.concatenate, zip(*parts))
    states = cohort.stages(Syllabus(env))[-1].states
    past = rows["epochs"].to_numpy(np.int64), None if states is None else states == ABSENT
    networks = simnet.Networks(cohort.model(env), Ports.of(env), parameters[replications.argsort()], *past)
    networks.save(store.folder / "networks" / f"{index}.npz")


def _add_curves(study: Study, stored: Tables, condition: np.ndarray, replication: np.ndarray, curves: Curves) -> None:
    """Of the networks that have a condition, were recorded, and did not diverge."""
    env, measures = study.conditions[condition.max()].env, study.conditions[condition.max()].job.cohort.measure_names
    for name in (name for name in _STREAMS if curves.axis in stored.get(name, ()) and condition.max() >= 0):
        columns = stored[name]
        network, diverged = columns["replication"], stored["networks"]["status"] != "ok"
        if name == "records":
            values, scores = columns["values"], tables.score_names(env)
            totals = tables.totals(env, values, measures)
            labels = [(task, "test_" * held + m) for held in env.splits for task in scores for m in measures]
            labels += [(ALL, measure) for measure in totals]
            matrix = np.column_stack(
                [values.reshape(len(values), -1), *(each.astype("f4") for each in totals.values())]
            )
        else:
            labels = [
                (ALL, c)
                for c in columns
                if c.removeprefix("test_") not in ("replication", "phase", "epoch", "presentations", *measures)
            ]
            matrix = np.array([columns[c] for _, c in labels]).reshape(-1, len(network)).T
        recorded = [np.inf if (n := study.conditions[i].job.recorded) is None else n for i in condition]
        owner = np.where(~diverged & (replication < recorded), condition, -1)[network]
        rows = np.flatnonzero(owner >= 0)
        for part in np.split(rows, np.flatnonzero(np.diff(owner[rows])) + 1) if len(rows) else ():
            index = int(owner[part[0]])
            own, times = study.conditions[index], columns[curves.axis][part]
            curves.add(index, own.env, own.job.cohort, network[part], times, matrix[part], tuple(labels))


class _Stream:
    """A Parquet file that is written a chunk at a time. Measures are float32, as the engines give them."""

    def __init__(self, stack: contextlib.ExitStack, store: Store, name: str) -> None:
        conditions = store.study.conditions
        self.factors = pa.Table.from_pandas(store.study.factors, preserve_index=False).combine_chunks()
        self.factors = [
            (n, c.chunk(0).dictionary_encode() if "string" in str(c.type) else c.chunk(0))
            for n, c in zip(self.factors.column_names, self.factors.columns)
        ]
        words = pa.dictionary(pa.int32(), pa.string())
        fractional = any(
            (each.job.cohort.record_every or 0) % 1 or each.job.cohort.record_trials for each in conditions
        )
        own = dict.fromkeys(("condition", "replication", "phase"), pa.int32()) | {
            "epoch": pa.float64() if fractional else pa.int32()
        }
        own |= {"presentations": pa.int64()}
        measures = [column for column in store.columns[name] if column not in own]
        if name == "records":
            measures = list(
                dict.fromkeys(
                    m for each in conditions for m in tables.measure_names(each.env, each.job.cohort.measure_names)
                )
            )
            own |= {"task": words, "status": words}
        self.own = own | dict.fromkeys(measures, pa.float32())
        self.factors = [(factor, column) for factor, column in self.factors if factor not in self.own]
        schema = pa.schema([*((factor, column.type) for factor, column in self.factors), *self.own.items()])
        partial = stack.enter_context(files.replacing(store.folder / _STREAMS[name]))
        options = {
            "use_dictionary": [n for n in schema.names if n not in measures],
            "write_statistics": ["condition", "replication"],
        }
        self.writer = stack.enter_context(pq.ParquetWriter(partial, schema, **options))

    def write(self, table: pd.DataFrame) -> None:
        condition = pa.array(table["condition"])
        columns = [column.take(condition) for _, column in self.factors]
        columns += [
            pa.array(table[n]).cast(kind, safe=False) if n in table else pa.nulls(len(table), kind)
            for n, kind in self.own.items()
        ]
        self.writer.write_table(pa.Table.from_arrays(columns, schema=self.writer.schema))


def _ordered(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name == "absent":
        return table.drop(columns="replication").drop_duplicates().sort_values("condition", kind="stable")
    if name == "phases":
        table["reached"] = table["reached"].astype("boolean")
    keys = ["condition", "replication", *(["generation"] if name == "generations" else [])]
    return table.sort_values(keys, kind="stable", ignore_index=True)


def _excluded(store: Store) -> pd.MultiIndex:
    """(condition, replication) of each network that fails, and of those that share its replication `across` factors."""
    if (rule := store.study.presentation.exclude) is None:
        return pd.MultiIndex.from_arrays([[], []])
    parts = [
        _placed(pd.DataFrame(stored["networks"]), *places) for stored, *places in _units(store) if "networks" in stored
    ]
    if rule.measure not in (networks := pd.concat(parts, ignore_index=True)):
        raise simnet.InputError(f"exclude.measure: {rule.measure!r} does not apply to these networks")
    others = store.study.factors.drop(columns=rule.across).iloc[networks["condition"]].reset_index(drop=True)
    failed = ~(networks[rule.measure] < rule.at_least)
    failed = failed.groupby([networks["replication"], *(others[c] for c in others)], dropna=False).transform("any")
    return pd.MultiIndex.from_frame(networks.loc[failed, ["condition", "replication"]])


def _choices(study: Study) -> dict[str, pd.DataFrame]:
    """Each condition's rates, and each distinct scaling under the first condition that has it."""
    rates, scalings = [], dict[Environment, pd.DataFrame]()
    for index, each in enumerate(study.conditions):
        if each.env not in scalings:
            scalings[each.env] = tables.scaling(each.env).assign(condition=index)
        own = {"rate_chosen": each.rate_chosen, "columns_scaled": len(scalings[each.env]), "condition": index}
        rates += [{"phase": phase, "rates": text, **own} for phase, text in tables.rates(each.job.cohort).items()]
    scaling = pd.concat(scalings.values(), ignore_index=True)
    return {"learning": pd.DataFrame(rates)} | ({"scaling": scaling} if len(scaling) else {})


def _chance(study: Study) -> pd.DataFrame:
    """Each task's accuracy under random answers."""
    known = {env: tables.chance(env) for env in {each.env for each in study.conditions}}
    rows = [(index, *row) for index, each in enumerate(study.conditions) for row in known[each.env].items()]
    return pd.DataFrame(rows, columns=["condition", "task", "chance"])


def _wirings(study: Study) -> dict[str, pd.DataFrame]:
    if not any(figure.kind == "wiring" for figure in study.presentation.figures):
        return {}
    parts = [
        wiring.edges(each.env, full).assign(condition=index, replication=0)
        for index, each in enumerate(study.conditions[:100])
        if (full := each.job.cohort.full.dense) and full.shape(each.env).size <= MAX_DRAWN
    ]
    return {"wiring": pd.concat(parts)} if parts else {}
