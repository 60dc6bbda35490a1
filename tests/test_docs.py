"""Each page's examples, run in order in an empty folder.

`python` and `sh` blocks are run, and a block that names a file is saved too. `py` and `console` blocks need a cluster,
a download or an install, and are not run with the others.
"""

import importlib
import os
import re
import shlex
import subprocess
import sys

import pytest

from studies import catalogue
from tests.docstrings import PACKAGES
from tests.processes import ROOT, simnet

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(b[0] in ("python", "sh") for b in blocks(p))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name == "clusters.md":
        pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, file, text in blocks(page):
        if file:
            (tmp_path / file).write_text(text, encoding="utf-8")
        if language == "python":
            exec(compile(text, file or page.name, "exec"), names)
        elif language == "sh":
            for program, *arguments in map(shlex.split, text.splitlines()):
                done = simnet(*arguments)
                assert program == "simnet" and done.returncode == 0, done.stderr


def test_the_example_of_a_module_runs():
    libraries = {name: pytest.importorskip(name) for name in ("torch", "curricula", "simnet")}
    names = libraries | {"np": pytest.importorskip("numpy")}
    exec(blocks(ROOT / "docs" / "plug-ins.md")[-1][2], names)
    assert names["run"].final.query("task == 'last'")["accuracy"].min() > 0.9


def test_examples_in_docstrings_run(digits):
    """In a process of its own, since some of them register parts."""
    options = {"cwd": ROOT, "env": os.environ | {"SIMNET_MNIST_DIR": str(digits)}, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-m", "tests.docstrings"], **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", [*PACKAGES, "simnet.diagnostics", "simnet.plugins"])
def test_every_public_name_has_an_example(name):
    module = importlib.import_module(name)
    public = {each: getattr(module, each) for each in module.__all__}
    assert not [key for key, each in public.items() if callable(each) and ">>>" not in (each.__doc__ or "")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_gallery_has_every_built_in_study():
    page = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^### `(.+)`", page, re.M)) == sorted(catalogue.builtin())
