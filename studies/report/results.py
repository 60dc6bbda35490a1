"""What running or loading a study gives."""

import os
from typing import Any

from curricula import checks
from studies.analysis.analysed import Analysed
from studies.spec import schema


class Results(Analysed):
    """A study's tables, verdicts and figures. Tables have a column per factor, and `table(name)` gives any of `names`.

    >>> results = studies.run("what-where", replications=6, only={"curriculum": "both"})
    >>> results.networks.groupby("architecture").size().tolist()
    [6, 6]
    """

    def figure(self, which: int | str = 1, **fields: Any) -> Any:
        """A Matplotlib figure: the report's figure of that number (from 1) or title, or a new one of a kind.

        `fields` are the keys of `[[figures]]` in a study file, and replace the figure's own.

        >>> results = studies.run("what-where", replications=6, only={"curriculum": "both"})
        >>> results.figure("spread", measures="mae", size=(3.5, 2)).axes[0].get_xlabel()
        'final maximum error'
        """
        from studies.report import figures

        listed, given = figures.listed(self), {"kind": which, "title": which}
        by_title = {each.title: each for each in listed}
        if not isinstance(which, str):
            given = listed[checks.integer("figure", which, 1, len(listed)) - 1].model_dump(exclude_unset=True)
        elif checks.one_of("kind or title of a figure", which, [*schema.FIGURES, *by_title]) in by_title:
            given = by_title[which].model_dump(exclude_unset=True)
        return figures.painted(self, schema.parse(schema.Figure, given | fields)).figure

    @property
    def methods(self) -> str:
        """A paragraph for a paper, from the settings as they ran. It is empty for a folder of format 1."""
        return str(self.provenance.get("methods", ""))


def load(folder: str | os.PathLike[str]) -> Results:
    """Open the results `folder` that `run` or the command wrote. It runs no plug-in.

    >>> _ = studies.run("what-where", "results/mine", replications=6, only={"curriculum": "both"}, report=False)
    >>> len(load("results/mine").networks)
    12
    """
    return Results(folder)
