"""An architecture's connections as a table, and as a drawing."""

from typing import Any

import numpy as np
import pandas as pd

from curricula import Environment
from simnet.model.architecture import Architecture, output_groups
from simnet.runtime.styles import line_style


def edges(env: Environment, architecture: Architecture) -> pd.DataFrame:
    """One row per possible connection: `layer`, `source`, `target`, `present`, and an output's response `group`."""
    layers, parts = architecture.shape(env).connections(architecture.wiring(env)), []
    groups = np.array(list(env.groups))[output_groups(env).argmax(1)]
    for layer, matrix in enumerate(layers, 1):
        source, target = np.indices(matrix.shape).reshape(2, -1)
        table = pd.DataFrame({"layer": layer, "source": source, "target": target, "present": matrix.ravel()})
        parts.append(table.assign(group=groups[target] if layer == len(layers) else ""))
    return pd.concat(parts, ignore_index=True)


def draw(axes: Any, table: pd.DataFrame) -> None:
    """Draw `edges` with the inputs at the bottom. The last hidden units are sorted and marked by what they feed."""
    from matplotlib.collections import LineCollection

    top = table[table["layer"] == table["layer"].max()]
    groups, depth = list(top["group"].unique()), int(table["layer"].max())
    feeds = top.groupby(["source", "group"])["present"].any().unstack()[groups].to_numpy()
    sizes = [table["source"][table["layer"] == 1].max() + 1, *(table.groupby("layer")["target"].max() + 1)]
    places = [(np.arange(size) + 0.5) / size for size in sizes]
    leaning = np.where(feeds.any(1), feeds @ np.arange(len(groups)) / feeds.sum(1).clip(min=1), len(groups))
    places[-2] = places[-2][leaning.argsort(kind="stable").argsort()]
    for (layer, group), rows in table[table["present"]].groupby(["layer", "group"]):
        ends = [
            np.c_[places[at][rows[name]], np.full(len(rows), at)]
            for at, name in ((layer - 1, "source"), (layer, "target"))
        ]
        colour = line_style(groups.index(group))["color"] if group else "#888888"
        axes.add_collection(LineCollection(list(np.stack(ends, axis=1)), colors=colour, linewidths=0.25, alpha=0.7))

    def mark(layer: int, units: Any, colour: str, marker: str = "o") -> None:
        x = places[layer][units]
        axes.plot(x, np.full(len(x), layer), marker, ms=5, mfc=colour, mec="black", mew=0.5)

    for layer in range(depth):
        mark(layer, feeds.sum(1) != 1 if layer == depth - 1 else slice(None), "white")
    for i, group in enumerate(groups):
        outputs, style = (
            top["target"][top["group"] == group].unique(),
            (line_style(i)["color"], line_style(i + 1)["marker"]),
        )
        mark(depth - 1, feeds[:, i] & (feeds.sum(1) == 1), *style)
        mark(depth, outputs, *style)
        axes.text(places[-1][outputs].mean(), depth + 0.12, group, ha="center", parse_math=False)
    axes.set(xlim=(0, 1), ylim=(-0.1, depth + 0.3), xticks=[])
    axes.set_yticks(range(depth + 1), ["input", *["hidden"] * (depth - 1), "output"])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
