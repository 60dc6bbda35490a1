import codecs
import errno
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evolve
import simnet
import studies
from curricula import InputError, Phase
from simnet.learning.cohort import ENGINE_VERSION
from simnet.runtime import files
from studies.analysis import provenance
from studies.analysis.exports import Exports
from studies.execution import planning, running, store
from studies.report import write_report
from studies.spec import documents
from tests.samples import study

STORED = sorted((Path(__file__).parent.parent / "stored").glob("format-*"))


def run(description, folder, **options):
    return studies.run(description, folder, report=False, **options)


def test_only_what_is_new_is_trained(tmp_path):
    wider = study(replications=13, learning={"rate": [0.1, 0.4]})
    counts = [
        run(each, tmp_path / "a").provenance["trained"] for each in (study(), study(), study(replications=13), wider)
    ]
    assert counts == [32, 0, 20, 52]
    grown, fresh = studies.load(tmp_path / "a"), run(wider, tmp_path / "b", workers=1)
    assert (tmp_path / "a/final.csv").read_bytes() == (tmp_path / "b/final.csv").read_bytes()
    order = ["condition", "replication", "epoch"]
    assert np.array_equal(*(each.history.sort_values(order, kind="stable")["sse"] for each in (grown, fresh)))
    assert len(run(wider | {"replications": 3}, tmp_path / "a").networks) == 24
    assert run(wider, tmp_path / "a").provenance["trained"] == 0


def test_loaded_results_are_not_mixed_with_a_later_run(tmp_path):
    early = run(study(learning={"rate": [0.1, 0.4]}), tmp_path)
    summary, expected = early.summary(), studies.load(tmp_path).final
    assert set(early.history_of(replication=[0, 5], rate=0.1, task="what")["replication"]) == {0, 5}
    for wrong in ({"replicaton": 1}, {"replication": "one"}):
        with pytest.raises(InputError, match=r"did you mean|other kinds"):
            early.history_of(**wrong)
    run(study(learning={"rate": [0.05, 0.4, 0.1]}), tmp_path)
    assert early.final.equals(expected) and early.summary().equals(summary)
    with pytest.raises(InputError, match="load it again"):
        early.history_of()


def test_a_folders_study_file_and_report_never_mislead(tmp_path):
    described, path = study(figures=[{"kind": "error-signal", "title": "t"}]), tmp_path / "study.toml"
    studies.run(described, tmp_path)
    run(described, tmp_path)
    assert (tmp_path / "report.html").exists() and not list(tmp_path.glob("study-edited*"))
    path.write_text(edited := path.read_text().replace("hidden = 18", "hidden = 50"))
    with pytest.raises(InputError, match="no longer has the settings"):
        write_report(studies.load(tmp_path), Exports())
    run(described | {"replications": 9}, tmp_path)
    assert [each.read_text() for each in tmp_path.glob("study-edited-*.toml")] == [edited]
    assert not any((tmp_path / name).exists() for name in ("report.html", "summary.csv", "figures/01-t.png"))


def test_a_report_that_fails_leaves_the_earlier_one(tmp_path, monkeypatch):
    results = studies.run(study(figures=[{"kind": "error-signal", "title": "t"}]), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    monkeypatch.setattr("studies.report.learning.error_signal", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(results, Exports())
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


KEYS, SCALARS = (
    st.text(max_size=4),
    st.integers(-9, 9) | st.floats(allow_nan=False) | st.text(max_size=9) | st.booleans(),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4))


@settings(max_examples=300)
@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_a_stored_study_reads_back_in_its_own_order(document):
    back = tomllib.loads(documents.dumps(document))
    assert {key: repr(value) for key, value in back.items()} == {key: repr(value) for key, value in document.items()}


def test_a_folder_resumes_from_its_own_study_whose_tasks_take_both_forms(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z\n0,1,0\n1,0,0\n1,1,1\n")
    environment = {"file": tmp_path / "a.csv", "inputs": "x", "tasks": {"y": {"columns": "y"}, "z": "z"}}
    first = run(
        {"environment": environment, "architecture": {"hidden": 2}, "curriculum": [{"epochs": 1}]}, tmp_path / "a"
    )
    assert run(tmp_path / "a", tmp_path / "a").final.equals(first.final)


def test_conditions_that_were_added_and_interrupted_can_be_dropped(tmp_path):
    class Impatient(running.Watcher):
        def trained(self, networks):
            raise KeyboardInterrupt

    expected = run(study(), tmp_path).final
    with pytest.raises(KeyboardInterrupt):
        run(study(learning={"rate": [0.1, 0.4]}), tmp_path, watcher=Impatient())
    assert run(study(), tmp_path).final.equals(expected)


def test_more_evolution_runs_train_only_the_new_ones(tmp_path, retina):
    base = {"environment": {"name": "what-where"}, "architecture": {"hidden": 6}, "curriculum": [{"epochs": 2}]}
    base["evolution"] = {"population": 6, "generations": 4}
    run(base, tmp_path, replications=2)
    results = run(base, tmp_path, replications=3)
    search = evolve.Search(architecture=simnet.nonmodular(6), curriculum=[Phase(None, 2)], population=6, generations=4)
    assert results.provenance["trained"] == 6 * 4
    pd.testing.assert_frame_equal(
        results.table("generations").drop(columns="condition"),
        evolve.run(retina, search, replications=3).generations,
        check_dtype=False,
    )


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:-9000] + bytes(9) + data[-8991:]],
)
def test_a_damaged_unit_is_noticed_and_redone(tmp_path, damage):
    expected = run(study(), tmp_path).final
    unit = min(tmp_path.glob("units/*"))
    unit.write_bytes(damage(unit.read_bytes()))
    again = run(study(), tmp_path)
    assert again.provenance["trained"] > 0 and again.final.equals(expected)


@pytest.mark.parametrize("pattern", ["tables/*", "history.parquet", "units/*"])
def test_any_flipped_bit_is_noticed_or_harmless_and_a_run_mends_it(tmp_path, pattern):
    def contents(results):
        return [results.table(name).to_csv() for name in results.names], results.history.to_csv()

    small, rng = study(replications=2, record_every=0), np.random.default_rng(0)
    expected = contents(run(small, tmp_path))
    for _ in range(12):
        data = bytearray((path := rng.choice(sorted(tmp_path.glob(pattern)))).read_bytes())
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        path.write_bytes(data)
        if pattern != "units/*":
            with pytest.raises(InputError, match="damaged or missing: simnet run"):
                contents(studies.load(tmp_path))
        again = run(tmp_path, tmp_path)
        assert contents(again) == expected and (pattern == "units/*" or again.provenance["trained"] == 0)


@pytest.mark.parametrize("damage", [lambda path: path.write_text(""), Path.unlink], ids=["empty", "gone"])
def test_a_lost_provenance_is_rebuilt_from_the_units_but_not_for_another_study(tmp_path, damage):
    expected = run(study(), tmp_path).final
    for source in (study(), tmp_path):
        damage(tmp_path / "provenance.json")
        with pytest.raises(InputError, match="rebuilds it"):
            studies.load(tmp_path)
        with pytest.raises(InputError, match="different study"):
            run(study(seed=4), tmp_path)
        again = run(source, tmp_path)
        assert again.provenance["trained"] == 0 and again.final.equals(expected)


@pytest.mark.parametrize("name", ["final.csv", "summary.csv"])
def test_a_csv_that_is_open_in_a_spreadsheet_is_named_and_holds_up_nothing_else(tmp_path, monkeypatch, name):
    def locked(action):
        def act(*paths, **options):
            if Path(paths[-1]).name == name:
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[-1]))
            return action(*paths, **options)

        return act

    described = study(figures=[{"kind": "error-signal", "title": "t"}])
    studies.run(described, tmp_path)
    for action in ("replace", "unlink"):
        monkeypatch.setattr(Path, action, locked(getattr(Path, action)))
    with pytest.raises(InputError, match=f"{name}: it is open in another program"):
        studies.run(described, tmp_path, replications=9)
    assert len(studies.load(tmp_path).networks) == 36 and "36 networks" in (tmp_path / "report.html").read_text("utf-8")


def test_a_csv_with_more_than_ascii_has_a_byte_order_mark(tmp_path):
    studies.run("what-where", tmp_path, replications=5, set={"figures": [{"kind": "error-signal", "title": "t"}]})
    assert (tmp_path / "claims.csv").read_bytes().startswith(codecs.BOM_UTF8) and "η²" in pd.read_csv(
        tmp_path / "claims.csv"
    ).to_csv()
    assert (tmp_path / "final.csv").read_bytes().startswith(b"architecture,")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "other", [study(seed=4), study(learning={"rate": 0.3}), study(architectures={"shared": {"hidden": 18}})]
)
def test_another_studys_folder_is_left_untouched(tmp_path, other):
    run(study(), tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="different study"):
        run(other, tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["final.csv", "provenance.json", ".hidden"])
def test_someones_files_are_left_untouched(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="cannot use"):
        run(study(), tmp_path)
    assert snapshot(tmp_path) == {tmp_path / name: b"{}"}


def test_a_busy_folder_is_refused(tmp_path):
    with store.locked(tmp_path), pytest.raises(InputError, match="busy"):
        run(study(), tmp_path)


def test_a_study_that_cannot_fit_the_disk_is_refused(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(planning.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"disk.*record_every"):
        run(study(), tmp_path / "out")


@pytest.mark.parametrize("writes", [0, 2, 4, 9])
def test_a_disk_that_fills_at_any_write(tmp_path, monkeypatch, writes):
    allowed = iter(range(writes))

    def fsync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(files.os, "fsync", fsync)
        with pytest.raises(InputError, match="disk is full"):
            run(study(), tmp_path)
    assert run(study(), tmp_path).final.equals(studies.run(study()).final)


def test_a_folder_reruns_from_its_own_record_and_is_keyed_by_the_datas_content(tmp_path):
    items = tmp_path / "items.csv"
    items.write_text("in1,in2,y\n0,1,a\n1,0,b\n")
    own = {
        "environment": {"file": items, "inputs": "in*", "tasks": {"y": "y"}},
        "architecture": {"hidden": 2},
        "curriculum": [{"epochs": 3}],
    }
    first = run(own, tmp_path / "a")
    items.write_text("IN1;IN2;Y\n0;1;A\n1;0;B\n")
    assert run(own, tmp_path / "a").provenance["trained"] == 0
    items.write_text("in1,in2,y\n1,1,a\n1,0,b\n")
    with pytest.raises(InputError, match="different study"):
        run(own, tmp_path / "a")
    items.unlink()
    assert run(tmp_path / "a", tmp_path / "b").final.equals(first.final)


@pytest.mark.parametrize("evolves", [False, True])
def test_users_text_stays_text(tmp_path, evolves):
    names = ["<script>alert(1)</script>", "=1+1", "$x_$", "../x"]
    (tmp_path / "items.csv").write_text("in1,in2,a,b,c,d\n0,1,0,1,1,0\n1,0,1,0,1,1\n")
    own = {
        "title": names[0],
        "replications": 2,
        "environment": {"file": tmp_path / "items.csv", "inputs": "in*", "tasks": dict(zip(names, "abcd"))},
        "architectures": {name: {"hidden": 3} for name in names},
        "curriculum": [{"epochs": 2}],
        "figures": [
            {
                "kind": "generations" if evolves else "curves",
                "title": "../x",
                "measures": ["sse", "units"][: 1 + evolves],
                "panels": "architecture",
                **({} if evolves else {"lines": "task"}),
            },
            {"kind": "wiring", "title": "$x_$"},
        ],
        **({"evolution": {"population": 4, "generations": 2}} if evolves else {}),
    }
    out = tmp_path / "deep" / "out"
    results = studies.run(own, out)
    assert "<script" not in (out / "report.html").read_text(encoding="utf-8") and list(out.parent.iterdir()) == [out]
    for path in out.glob("*.csv"):
        assert not pd.read_csv(path, header=None, dtype=str).stack().str.startswith("=").any()
    for path in out.glob("figures/*.svg"):
        assert set(names) <= {text.strip() for text in ElementTree.parse(path).getroot().itertext()}
    assert set(results.final["architecture"]) == set(names) and len(list(out.glob("figures/*"))) == 4


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_every_released_format_opens_whole(tmp_path, retina, stored):
    shutil.copytree(stored, tmp_path / "old")
    for name in ("training", "evolution"):
        folder = tmp_path / "old" / name
        results, written = studies.load(folder), pd.read_csv(folder / "final.csv")
        np.testing.assert_allclose(results.final["sse"], written["sse"], rtol=1e-7)
        assert all(len(results.table(table)) for table in results.names)
        assert len(results.history if name == "training" else results.table("generations"))
        assert write_report(results, Exports()) == [] and (folder / "report.html").exists()
        assert len(studies.compare(results, fresh := run(folder, tmp_path / name))) and len(fresh.final) == len(written)
        if results.provenance["engine_version"] != ENGINE_VERSION:
            with pytest.raises(InputError, match="another version of the engine"):
                studies.run(folder, folder)
    saved = simnet.load(stored / "networks.npz")
    going_on = simnet.train(retina, simnet.nonmodular(saved.model.sizes[1]), [Phase(None, 0)], weights=saved)
    for networks in (saved, going_on):
        np.testing.assert_allclose(networks.outputs(retina.inputs[:2]), np.load(stored / "outputs.npy"), atol=1e-6)
    search = evolve.Search(architecture=simnet.nonmodular(3), curriculum=[Phase(None, 2)], population=4, generations=3)
    for rule in [simnet.Backprop(), simnet.Backprop(0.4)][: 1 + (stored.name == "format-1")]:
        lived, path = [], shutil.copy(stored / "checkpoint.npz", tmp_path)
        resumed = evolve.run(retina, replace(search, rule=rule), checkpoint=path, progress=lived.append)
        assert lived == [3] and resumed.generations["generation"].tolist() == [0, 1, 2]


def test_a_later_format_is_refused(tmp_path):
    run(study(), tmp_path)
    path = tmp_path / "provenance.json"
    path.write_text(path.read_text().replace(f'"format": {provenance.FORMAT}', '"format": 99'))
    for call in (lambda: studies.load(tmp_path), lambda: run(study(), tmp_path)):
        with pytest.raises(InputError, match="later release"):
            call()
