"""The command `simnet`. Heavy libraries are imported inside the commands, so that help comes at once."""

import os
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from studies import catalogue

app = typer.Typer(
    help="What architecture and curriculum do to interference in networks that learn several tasks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        import importlib.metadata

        print(f"simnet-curricula {importlib.metadata.version('simnet-curricula')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command("list")
def list_studies() -> None:
    """List the built-in studies."""
    for name, path in catalogue.builtin().items():
        print(f"{name:24}{tomllib.loads(path.read_text(encoding='utf-8'))['title']}")


@app.command()
def new(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml")],
    source: Annotated[str | None, typer.Option("--from", metavar="NAME", help="Copy a built-in study.")] = None,
) -> None:
    """Write a study file to edit."""
    from curricula import InputError, checks

    origin = catalogue.builtin()[checks.one_of("study", source, catalogue.builtin())] if source else catalogue.TEMPLATE
    copies = {file: origin} | {file.with_suffix(".py"): each for each in catalogue.plugins_of(origin)}
    for taken in filter(Path.exists, copies):
        raise InputError(f"{taken} already exists: choose another name")
    for copy, original in copies.items():
        with copy.open("xb") as target:
            target.write(original.read_bytes())
    command = " --plugin ".join(map(str, copies))
    print(f"Wrote {' and '.join(map(str, copies))}. Run it with: simnet run {command}")


@app.command()
def run(
    study: Annotated[
        str, typer.Argument(metavar="NAME|FILE.toml", help="A built-in study, a study file or a results folder.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The results folder. Default: results/NAME.")] = None,
    replications: Annotated[
        int | None, typer.Option(metavar="N", help="Networks, or evolution runs, per condition.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N")] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Threads. Default: one per core.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as learning.rate=0.2.")
    ] = None,
    plugins: Annotated[
        list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Run this file of your own parts first.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="FACTOR=LEVEL", help="Run part of the study. A later run adds the rest.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="cpu|cuda[:N]", help="Default: a GPU for work that gains from one.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
) -> None:
    """Run a study, or resume it."""
    from studies import terminal
    from studies.execution import running
    from studies.spec.study import read

    parsed = read(
        study, replications=replications, seed=seed, set=dict(map(_change, changes or [])), plugins=plugins or ()
    )
    levels: dict[str, list[Any]] = {}
    for factor, level in (_change(each, "--only needs FACTOR=LEVEL") for each in only or []):
        levels.setdefault(factor, []).extend(level if isinstance(level, list) else [level])
    stored = any(Path(study, name).exists() for name in ("provenance.json", "units"))
    out = out or (Path(study) if stored else running.default_folder(parsed))
    with terminal.Progress(parsed) as watcher:
        results = running.run(
            parsed, out, only=levels, workers=workers, device=device, scheduler=scheduler, watcher=watcher
        )
    terminal.show(results)


def _change(text: str, usage: str = "--set needs KEY=VALUE, such as learning.rate=0.2") -> tuple[str, Any]:
    from curricula import InputError

    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"{usage}, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Draw a results folder's report again, from its tables and its study.toml."""
    from studies import terminal
    from studies.analysis.exports import Exports
    from studies.execution import store
    from studies.report import write_report
    from studies.report.results import load

    results = load(folder)
    with store.locked(folder), Exports() as exports:
        for line in write_report(results, exports):
            print(line, file=sys.stderr)
    terminal.show(results)


@app.command()
def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR DIR...")],
    measure: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only these measures.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Also write the full table.")] = None,
) -> None:
    """Put results folders side by side."""
    from curricula import InputError
    from studies import terminal
    from studies.analysis import comparing
    from studies.analysis.folder import write_csv

    if out and out.exists():
        raise InputError(f"{out} already exists: choose another name")
    table = comparing.compare(*folders, measures=measure or None)
    terminal.show_comparison(table)
    if out:
        write_csv(out, table)


def main() -> None:
    """Run the command, and leave the process with its status."""
    for stream in (sys.stdout, sys.stderr):  # a name that the terminal's encoding lacks is spelled out
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = app(standalone_mode=False)
    except KeyboardInterrupt:
        code = 130
    except typer.Abort as abort:
        if isinstance(abort.__context__, EOFError):  # nothing here asks for input, so a file ended too soon
            raise abort.__context__ from None
        code = 130
    except Exception as error:
        from curricula import InputError

        if hasattr(error, "show"):  # a mistake in the command line
            error.show()
        elif isinstance(error, InputError | OSError):
            print(f"error: {error}", file=sys.stderr)
        else:
            raise
        code = 2
    if code == 130:
        print("Stopped. Finished work is kept: the same command resumes.", file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code or 0)  # all files are closed, and a thread that is still compiling must not hold up Ctrl-C
