import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import curricula
import studies
from curricula import InputError, read_patterns, sheets

CLEAN = "name,in1,in2,colour,size\na,0.5,1,red,0.25\nb,0,1,blue,0.75\nc,1.25,0,red,1\n"
COLUMNS = {"inputs": "in*", "tasks": {"colour": "colour", "size": "size"}}
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "title": "Colour and size, in two tasks\n\n" + CLEAN,
    "padded title": "inputs,,,,\n,,,,\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "case": CLEAN.upper().replace("RED,1", "Red,1"),
    "padding": CLEAN.replace(",", " ,\u00a0"),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "wide letters": CLEAN.replace("red,1", "ｒｅｄ,１"),
    "truth": CLEAN.replace(",1,", ",TRUE,"),
}


def read(tmp_path, text, **options):
    (tmp_path / "items.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_patterns(tmp_path / "items.csv", **(COLUMNS | options))


def test_a_clean_file(tmp_path):
    env = read(tmp_path, CLEAN)
    assert env.inputs.tolist() == [[0.5, 1], [0, 1], [1.25, 0]]
    assert env.targets["colour"].tolist() == [[0, 1], [1, 0], [0, 1]] and env.binary.tolist() == [True, True, False]
    assert env.labels == {"colour": ("blue", "red"), "size": ("size",)}
    assert read(tmp_path, CLEAN, inputs=["in1", "colour"]).input_names == ("in1", "colour=blue", "colour=red")


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    assert read(tmp_path, SAVED[form]).digest == read(tmp_path, CLEAN).digest


def test_frames_and_arrays_give_the_same(tmp_path):
    expected, frame = read(tmp_path, CLEAN).digest, pd.read_csv(tmp_path / "items.csv")
    np.savez(tmp_path / "a.npz", inputs=frame[["in1", "in2"]], colour=frame["colour"].to_numpy(str), size=frame["size"])
    assert read_patterns(frame, **COLUMNS).digest == read_patterns(tmp_path / "a.npz", **COLUMNS).digest == expected
    frame.loc[1, "colour"] = None
    with pytest.raises(InputError, match="row 1, column 'colour' is empty"):
        read_patterns(frame, **COLUMNS)
    np.savez(tmp_path / "a.npz", inputs=np.array([{}], object))
    with pytest.raises(InputError, match="pickles"):
        read_patterns(tmp_path / "a.npz", **COLUMNS)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=8), st.sampled_from([",.", ";,", "\t.", "\t,"]))
def test_numbers_survive_a_round_trip(tmp_path_factory, values, marks):
    rows = [["in", "size"], *([repr(value), "0.5"] for value in values)]
    text = "\n".join(marks[0].join(cell.replace(".", marks[1]) for cell in row) for row in rows)
    assert read(tmp_path_factory.mktemp("n"), text, tasks={"size": "size"}).inputs[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("b,0,1", "b,,1"), "row 3, column 'in1' is empty"),
        ("Title\n\n" + CLEAN.replace("b,0,1", "b,0,oops"), "row 5, column 'in2' holds 'oops'"),
        (CLEAN.replace("0.75", "big"), "row 3, column 'size' holds 'big'"),
        (CLEAN.replace("blue", ""), "row 3, column 'colour' is empty"),
        (CLEAN.replace("0.75", "inf"), "row 3, column 'size'"),
        (CLEAN.replace("0.75", "0,75"), "row 3 has 6 cells"),
        (CLEAN.replace("1.25", '"1,250"'), "thousands"),
        (CLEAN.replace("colour", "color"), "did you mean 'color'"),
        (CLEAN.replace("in2", "IN1"), "two columns"),
        (CLEAN.replace("name", "info"), "row 2, column 'info'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ('in,colour,size,note\n1,a,0,\n2,b,1,"six\n3,a,1,\n', "never closed"),
        (CLEAN + "Total,1.75,2,red,2\n", "row 5 looks like totals"),
        (CLEAN.replace("red,1", "red.,1"), "row 4, column 'colour' holds 'red.': is it 'red'"),
        ("", "empty"),
        (CLEAN.split()[0], "no patterns"),
    ],
)
def test_faults_name_the_file_the_row_and_the_column(tmp_path, text, words):
    with pytest.raises(InputError, match=rf"items\.csv.*{words}"):
        read(tmp_path, text)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path, CLEAN)


def test_emergent_cells_are_placed_by_their_indices(tmp_path):
    header = [
        "_H:",
        "$Name",
        "%Input[2:0,0]<2:2,2>",
        "%Input[2:1,0]",
        "%Input[2:0,1]",
        "%Input[2:1,1]",
        "%Out[1:0]<1:1>",
    ]
    env = read(tmp_path, "\t".join(header) + "\n_D:\ta\t1\t3\t2\t4\t1\n", inputs="Input", tasks={"t": "out"})
    assert env.inputs.tolist() == [[1, 2, 3, 4]]


def test_rows_give_tasks_their_items_and_hold_some_out(tmp_path):
    text = "in,list,split,out\n1,AB,train,2\n2,AB,test,3\n3,ac,train,1\n4,AC,test,2\n"
    tasks = {name: {"columns": "out", "rows": {"list": name}} for name in ("ab", "ac")}
    env = read(tmp_path, text, tasks=tasks, labels="out", test={"split": "test"})
    assert env.n_outputs == 3 and env.items["ab"].tolist() == [True, False] and env.test.inputs.tolist() == [[2], [4]]
    assert env.wanted(0).tolist() == [[0, 1, 0], [1, 0, 0]] and env.wanted(0, held_out=True).tolist() == [
        [0, 0, 1],
        [0, 1, 0],
    ]


def test_a_column_of_codes_must_be_declared(tmp_path):
    text = CLEAN.replace("0.25", "3").replace("0.75", "2")
    with pytest.raises(InputError, match=r"'size' holds 1 to 3.*labels or numbers"):
        read(tmp_path, text)
    assert [read(tmp_path, text, **{kind: "size"}).targets["size"].shape[1] for kind in ("labels", "numbers")] == [3, 1]


def test_tasks_from_two_files_share_outputs_whatever_the_case_or_the_test(tmp_path):
    for name in ("a", "b", "held-a", "held-b"):
        (tmp_path / name).write_text(CLEAN)
    tasks = {name: {"file": tmp_path / name, "columns": column} for name, column in zip("ab", ("colour", "COLOUR"))}
    with pytest.raises(InputError, match="its own test"):
        read_patterns(inputs="in*", tasks=tasks, test=tmp_path / "held-a")
    tasks = {name: spec | {"test": tmp_path / f"held-{name}"} for name, spec in tasks.items()}
    assert list(read_patterns(inputs="in*", tasks=tasks).groups) == ["a"]


def test_selectors_match_by_value_and_slips_in_them_are_errors(tmp_path):
    assert [len(read(tmp_path, CLEAN, test={"in2": value}).test) for value in (1, 1.0, True)] == [2] * 3
    for options in ({"labels": "sise"}, {"test": {"name": ["a", "bb"]}}):
        with pytest.raises(InputError, match="did you mean"):
            read(tmp_path, CLEAN, **options)


def test_a_second_file_is_matched_by_column_names(tmp_path):
    (tmp_path / "test.csv").write_text("size,colour,in2,in1\n0.5,red,7,8\n")
    test = read(tmp_path, CLEAN, test=tmp_path / "test.csv").test
    assert test.inputs.tolist() == [[8, 7]] and test.targets["colour"].tolist() == [[0, 1]]


@pytest.mark.skipif(not os.environ.get("SIMNET_PATTERNS_DIR"), reason="SIMNET_PATTERNS_DIR is not set")
def test_ab_ac_from_emergents_files_shows_catastrophic_interference():
    folder = Path(os.environ["SIMNET_PATTERNS_DIR"])
    tasks = {name: {"file": folder / f"{name}_pats.tsv", "columns": "Output"} for name in ("ab", "ac")}
    plans = {
        "blocked": {"forgetting": ["ab", "ac"], "epochs": 200},
        "mixed": {"interleaved": ["ab", "ac"], "epochs": 400},
    }
    study = {
        "environment": {"inputs": ["Input", "Context"], "tasks": tasks},
        "architecture": {"hidden": 30},
        "curricula": plans,
    }
    sse = studies.run(study).final.groupby(["curriculum", "task"])["sse"].mean()
    assert sse["blocked", "ab"] > 10 and max(sse["blocked", "ac"], *sse["mixed"]) < 1
    trees = curricula.read_patterns(folder / "family_trees.tsv", inputs=["Agent", "Relation"], tasks={"who": "Patient"})
    assert (trees.n_inputs, trees.n_outputs) == (36, 24)
