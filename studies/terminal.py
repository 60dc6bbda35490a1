"""What the command shows."""

from typing import Any

import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from studies.analysis.analysed import Analysed
from studies.execution.planning import Estimate
from studies.execution.running import Watcher
from studies.report import sections
from studies.spec.study import Study


def _console(**options: Any) -> Console:
    """Users' text is never read as markup."""
    return Console(markup=False, highlight=False, emoji=False, **options)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


class Progress(Watcher):
    def __init__(self, study: Study) -> None:
        self.study, console = study, _console(stderr=True)
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
        self.bar = progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def planned(self, estimate: Estimate, workers: int, redone: int, card: str | None) -> None:
        plan, seconds = f"{estimate.networks:,} networks to train", estimate.seconds / max(workers, 1)
        where = f"on the GPU {card}" if card else f"about {_duration(seconds)} on {workers} CPU cores"
        notes = {
            f"{estimate.total - estimate.networks:,} are stored already": estimate.networks < estimate.total,
            f"{redone} damaged units will be redone": redone,
            f"{self.study.left_out} combinations of module sizes do not fit and are left out": self.study.left_out,
            where: estimate.networks and workers,
            "waiting for the cluster's first worker": not workers,
        }
        self.bar.console.print(
            "; ".join([plan, *(note for note, applies in notes.items() if applies)]) + ".", soft_wrap=True
        )
        self.task = self.bar.add_task("", total=estimate.networks)
        self.bar.start()

    def trained(self, networks: int) -> None:
        self.bar.update(self.task, completed=networks)

    def note(self, text: str) -> None:
        self.bar.console.print(text, soft_wrap=True)


def _print(section: sections.Section) -> None:
    table, console = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0)), _console()
    if not console.is_terminal:
        console.width = 400
    for name in section.header:
        table.add_column(Text(name), overflow="fold")
    for row in section.rows:
        table.add_row(*map(Text, row))
    console.print(Text(f"\n{section.title}", style="bold"), table, sep="\n")
    if section.note:
        console.print(section.note, soft_wrap=True)


def show(results: Analysed) -> None:
    for section in sections.for_terminal(results):
        _print(section)
    print(f"\n{sections.census(results)}\nReport: {results.folder / 'report.html'}")


def show_comparison(table: pd.DataFrame) -> None:
    for measure, rows in table.groupby("measure", sort=False):
        shown = rows[["folder", "condition", "n", "mean", "low", "high", "left_out", "pairs", "difference", "p_holm"]]
        _print(sections.of_table(str(measure), shown.dropna(axis=1, how="all")))
    if table["difference"].isna().all():
        print("\nNothing was tested: no condition has all the first folder's factors. Put the simplest folder first.")
