"""The parts of a study file that say what to measure and how to present it."""

from typing import Any, Literal, TypeVar

import pydantic
from pydantic import Field

from curricula import InputError, checks

Selection = dict[str, Any]
"""Column to a value, to a list of values, or to `{at_least, at_most}`."""


class Section(pydantic.BaseModel):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys_and_lists(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        lists = [
            key
            for key in given
            if cls.model_fields[checks.one_of("key", key, cls.model_fields)].annotation == list[str]
        ]
        return given | {key: [given[key]] for key in lists if isinstance(given[key], str)}


class Diagnose(Section):
    names: list[str] = ["all"]
    along: list[str] = []
    early: float | None = Field(None, gt=0)
    draws: int = Field(100, ge=1, le=100_000)
    projections: bool = False


class Quantity(Section):
    """A number per network: a measure, for one task or over all, or whether it is `under` a limit."""

    task: str | None = None
    under: float | None = None
    where: Selection = {}


class Table(Quantity):
    title: str
    note: str = ""
    measures: list[str] = Field(["sse"], min_length=1)
    by: list[str] = []
    contrast: str | None = None
    sample: int = Field(10, ge=2, le=1000)
    published: list[dict[str, Any]] = []
    significant: list[dict[str, Any]] = []
    terminal: bool = False


class Claim(Quantity):
    text: str
    measure: str = "sse"
    each: list[str] = []
    at_least: float | None = None
    at_most: float | None = None
    below: Selection | None = None
    above: Selection | None = None
    same_as: Selection | None = None
    ratio: float = 1.0
    rises_with: str | None = None
    falls_with: str | None = None

    @pydantic.model_validator(mode="after")
    def _one_test(self) -> "Claim":
        tests = ("at_least", "at_most", "below", "above", "same_as", "rises_with", "falls_with")
        if sum(getattr(self, name) is not None for name in tests) != 1:
            raise InputError(f"a claim needs exactly one of {', '.join(tests)}")
        return self


class Figure(Quantity):
    kind: Literal[
        "curves", "examples", "spread", "line", "heatmap", "wiring", "error-signal", "projections",
        "agreement", "prediction", "generations", "front",
    ]  # fmt: skip
    title: str
    caption: str = ""
    measures: list[str] = Field(["sse"], min_length=1)
    x: str | None = None
    y: str | None = None
    lines: list[str] = []
    panels: list[str] = []
    minus: Selection | None = None
    log: Literal["", "x", "y", "xy"] = ""


class Exclude(Section):
    measure: str
    at_least: float
    across: list[str] = []


class Prediction(Section):
    target: str = "sse"
    agreement: list[str] = []


class Presentation(Section):
    title: str = ""
    description: str = ""
    tables: list[Table] = []
    claims: list[Claim] = []
    figures: list[Figure] = []
    exclude: Exclude | None = None
    prediction: Prediction | None = None


Model = TypeVar("Model", bound=Section)


def parse(model: type[Model], given: Any) -> Model:
    try:
        return model.model_validate(given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [".".join(map(str, first["loc"])), cause]))) from None


def presentation_of(document: dict[str, Any]) -> Presentation:
    return parse(Presentation, {key: value for key, value in document.items() if key in Presentation.model_fields})
