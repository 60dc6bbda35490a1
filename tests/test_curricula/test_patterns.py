import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import curricula
import studies
from curricula import InputError, read_patterns
from curricula.files import formats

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
    "case": CLEAN.upper(),
    "padding": CLEAN.replace(",", " ,\u00a0"),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "wide letters": CLEAN.replace("red,1", "red,１").replace("blue", "ｂｌｕｅ"),
    "spaces": "  " + CLEAN.replace(",", "   "),
    "spaces under a title": "Colour and size in two tasks\n" + CLEAN.replace(",", " "),
    "a last separator on rows alone": CLEAN.replace("\n", ",\n").replace("size,", "size"),
    "NumPy's savetxt": "# in1,in2,colour,size\n5.0e-01,1,red,0.25\n0,1,blue,0.75\n1.25,0,red,1\n",
    "R's write.table": '"in1" "in2" "colour" "size"\n"1" 0.5 1 "red" 0.25\n"2" 0 1 "blue" 0.75\n"3" 1.25 0 "red" 1\n',
    "R's, with an empty last column": (
        '"in1","in2","colour","size","note"\n"1",0.5,1,"red",0.25,\n"2",0,1,"blue",0.75,\n"3",1.25,0,"red",1,\n'
    ),
    "percentages": CLEAN.replace("0.25", "25%").replace("0.75", "75 %").replace("red,1", "red,100%"),
    "a mark before the first name": "## in1,in2,colour,size\n0.5,1,red,0.25\n0,1,blue,0.75\n\t\n1.25,0,red,1,,,\n",
    "a note of two lines": CLEAN.replace("\na,", '\n"a, b, c, d,\ne",'),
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
    with pytest.raises(InputError, match="pickle"):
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
        (CLEAN.replace("0.75", "0,75"), "row 3 has more cells"),
        (CLEAN.replace("1.25", '"1,250"'), "thousands"),
        (CLEAN.replace("colour", "color"), "did you mean 'color'"),
        (CLEAN.replace("in2", "IN1"), "two columns"),
        (CLEAN.replace("name", "info"), "row 2, column 'info'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ('in,colour,size,note\n1,a,0,\n2,b,1,"six\n3,a,1,\n', "never closed"),
        (CLEAN + "Total,1.75,2,red,2\n", "row 5 looks like totals"),
        (CLEAN.replace("red,1", "red.,1"), "row 4, column 'colour' holds 'red.', and elsewhere 'red'"),
        (CLEAN.replace("red,1", "Red,1"), "row 4, column 'colour' holds 'Red', and elsewhere 'red'"),
        (CLEAN.replace("0.25", "2.1").replace("0.75", "2.10"), "holds '2.10', and elsewhere '2.1'"),
        (CLEAN.replace("0.25", "01").replace("0.75", "001"), "holds '001', and elsewhere '01'"),
        (CLEAN.replace("blue", "null"), "row 3, column 'colour' holds 'null'.*named in labels"),
        (CLEAN.replace("blue", "?"), "row 3, column 'colour' is empty"),
        (CLEAN.replace("blue", "#NULL!"), "row 3, column 'colour' is empty"),
        (CLEAN.replace("0.25", "$2").replace("0.75", "$3").replace("d,1", "d,$4"), "row 2, column 'size' holds '.2'"),
        ("index,in1,colour,size\n2,1,a,0\n0,0,b,1\n", "'index', which looks like row numbers"),
        ("in1,colour,size\n1.5,1,a,0,\n", "row 2 has more cells"),
        ("in1,colour,size,note\n1,1,a,0,\n2,0,b,1,\n", "the header is a cell short"),
        ('in,colour,size,note\n1,a,0,x\n2,b,1,"\n3,a,1,"\n4,b,0,y\n', "row 3 has a quotation or ditto mark"),
        (CLEAN + "d,1,1,red,1" + ",2" * 20, "row 5 is too long"),
        (CLEAN + CLEAN.split()[0].title(), "row 5 repeats the header"),
        ('"in","colour","size"\n"cat",0,1,\n"dog",1,0,\n', "a cell short"),
        ("in,colour,size\n1,5,a,0\n2,5,b,1\n", "a cell short"),
        ("in\tcolour\tsize\tn\n7\t0\t0\t0\t\n2\t0\t1\t1\t\n", "a cell short"),
        ('in,colour,size,note,more\n0,a,0,x\n1,b,1,"\n2,a,1,"\n3,b,0,y\n', "row 3 has a quotation or ditto mark"),
        ("0.5,1,0\n0,1,1\n", "no header.*by number"),
        ("4 2 1\n0 0\n0\n0 1\n1\n1 0\n1\n1 1\n0\n", "not a table"),
        ("@RELATION r\n@attribute in1 numeric\n@attribute size numeric\n@data\n1,2\n", "not a table"),
        ("name: a\nI: 0 1\nT: 1;\nname: b\nI: 1 1\nT: 0;\n", "not a table"),
        ("", "empty"),
        (CLEAN.split()[0], "no patterns"),
    ],
)
def test_faults_name_the_file_the_row_and_the_column(tmp_path, text, words):
    with pytest.raises(InputError, match=rf"items\.csv.*{words}"):
        read(tmp_path, text)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 10)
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
    text = "in,list,split,out\n1,AB,train,2\n2,AB,test,1\n3,AC,train,1\n4,AC,test,2\n"
    tasks = {name: {"columns": "out", "rows": {"list": name}} for name in ("ab", "ac")}
    env = read(tmp_path, text, tasks=tasks, labels="out", test={"split": "test"})
    assert env.n_outputs == 2 and env.items["ab"].tolist() == [True, False] and env.test.inputs.tolist() == [[2], [4]]
    assert env.wanted(0).tolist() == [[0, 1], [1, 0]] and env.wanted(0, held_out=True).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="'3' in held-out rows only"):
        read(tmp_path, text.replace("test,1", "test,3"), tasks=tasks, labels="out", test={"split": "test"})


def test_a_column_of_codes_must_be_declared(tmp_path):
    text = CLEAN.replace("0.25", "3").replace("0.75", "2")
    with pytest.raises(InputError, match=r"'size' holds 1 to 3.*labels or numbers"):
        read(tmp_path, text)
    assert [read(tmp_path, text, **{kind: "size"}).targets["size"].shape[1] for kind in ("labels", "numbers")] == [3, 1]


def word_list(tmp_path, words, **options):
    text = "in,word\n" + "".join(f"{i},{word}\n" for i, word in enumerate(words.split()))
    return read(tmp_path, text, tasks={"t": "word"}, **options)


@pytest.mark.parametrize("words", ["s S e E", "pʰ ph", "01 001", "2.1 2.10", "cat true na null 1984", "1 2 3 5 6"])
def test_declared_labels_stand_as_they_are_written(tmp_path, words):
    env = word_list(tmp_path, words, labels="word")
    assert [env.labels["t"][i] for i in env.targets["t"].argmax(1)] == words.split()
    with pytest.raises(InputError, match="in labels"):
        word_list(tmp_path, words)


def test_true_is_a_word_among_words_and_a_hole_is_never_a_label(tmp_path):
    assert word_list(tmp_path, "cat true false").labels["t"] == ("cat", "false", "true")
    for words in ("1 2 NA", "Adelie Gentoo NA", "cat dog ?", "1 2 nan"):
        with pytest.raises(InputError, match=r"row 4.*missing value"):
            word_list(tmp_path, words, labels="word")


@pytest.mark.parametrize("first", ["5.1,3.5,?", "1,2,3", "0,1,2"])
def test_a_first_row_that_may_be_a_header_is_neither_dropped_nor_read_in_silence(tmp_path, first):
    with pytest.raises(InputError, match="may be a header or a pattern"):
        read(tmp_path, f"{first}\n4,3,0\n7,2,1\n", inputs="1-2", tasks={"t": 3})


def test_odd_but_plain_tables_are_read(tmp_path):
    assert len(read(tmp_path, "word\ncat\ndog\n", inputs="word", tasks={"t": "word"})) == 2
    assert len(read(tmp_path, "0 0 0 \n0 1 1 \n1 0 1 \n1 1 0 \n", inputs="1-2", tasks={"t": 3})) == 4
    assert (
        read(
            tmp_path, "# of legs,x,x2,y\n4,0,1,0,\n6,1,1,1,\n8,0,0,1,\n", inputs=["# of legs", "x*"], tasks={"t": "y"}
        ).n_inputs
        == 3
    )
    assert word_list(tmp_path, "the cat .", labels="word").labels["t"] == (".", "cat", "the")


def test_a_categorical_column_holds_classes():
    frame = pd.DataFrame({"in": [0, 1, 2], "y": pd.Categorical([2, 4, 8])})
    assert read_patterns(frame, inputs="in", tasks={"y": "y"}).labels["y"] == ("2", "4", "8")


def test_very_many_labels_are_refused_before_they_fill_memory(tmp_path):
    text = "in,word\n" + "".join(f"a{i % 2000},b{i % 2000}\n" for i in range(20_000))
    with pytest.raises(InputError, match="too many labels"):
        read(tmp_path, text, inputs="in", tasks={"t": "word"})


TABLE = np.array([[0.5, 1, 7, 0.25], [0, 1, 3, 0.75], [1.25, 0, 2, 1]])
FRAME = pd.DataFrame(TABLE, columns=["in1", "in2", "in3", "size"])


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, sheet_name="items", startrow=2)


@pytest.mark.parametrize(
    ("name", "save", "inputs", "target"),
    [
        ("a.txt", lambda path: np.savetxt(path, TABLE), "1-3", 4),
        ("a.csv", lambda path: np.savetxt(path, TABLE, "%g", ","), [1, 2, 3], "4"),
        ("a.txt", lambda path: np.savetxt(path, TABLE, header="in1 in2 in3 size"), "in*", "size"),
        ("a.txt", lambda path: np.savetxt(path, TABLE, header="made today"), "1-3", 4),
        ("a.npy", lambda path: np.save(path, TABLE), "1-3", 4),
        ("a.csv", lambda path: FRAME.to_csv(path), "in*", "size"),
        ("a.csv", lambda path: FRAME.to_csv(path, index=False), "1-3", 4),
        ("a.csv", lambda path: FRAME.to_csv(path, sep=";", decimal=",", header=False, index=False), "1-3", 4),
        ("a.csv", lambda path: pd.DataFrame(TABLE).to_csv(path), "0-2", 3),
        ("a.csv", lambda path: pd.DataFrame(TABLE).to_csv(path, index=False), ["0", "1", "2"], "3"),
        ("a.xlsx", workbook, "in*", "size"),
        (
            "a.mat",
            lambda path: savemat(path, {"X": TABLE[:, :3], "y": TABLE[:, 3], "rate": 0.1, "z": [1, 2]}),
            "X",
            "y",
        ),
        ("a.mat", lambda path: savemat(path, {"data": TABLE}, do_compression=True), "1-3", 4),
    ],
)
def test_tables_as_other_programs_save_them(tmp_path, name, save, inputs, target):
    save(tmp_path / name)
    env = read_patterns(tmp_path / name, inputs=inputs, tasks={"t": target})
    assert np.array_equal(np.hstack([env.inputs, env.targets["t"]]), TABLE)


@pytest.mark.parametrize("name", ["a.xlsx", "a.mat", "a.npz", "a.npy"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read_patterns(tmp_path / name, **COLUMNS)


def test_tasks_from_two_files_share_outputs_whatever_the_case_or_the_test(tmp_path):
    for name in ("a", "b", "held-a", "held-b"):
        (tmp_path / name).write_text(CLEAN)
    tasks = {name: {"file": tmp_path / name, "columns": column} for name, column in zip("ab", ("colour", "COLOUR"))}
    with pytest.raises(InputError, match="its own test"):
        read_patterns(inputs="in*", tasks=tasks, test=tmp_path / "held-a")
    tasks = {name: spec | {"test": tmp_path / f"held-{name}"} for name, spec in tasks.items()}
    assert list(read_patterns(inputs="in*", tasks=tasks).groups) == ["a"]


def test_selectors_match_by_value_and_slips_in_them_are_errors(tmp_path):
    assert [len(read(tmp_path, CLEAN, test={"in2": value}).test) for value in (0, 0.0, False)] == [1] * 3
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
        "mixed": {"interleaved": ["ab", "ac"], "epochs": 200},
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
