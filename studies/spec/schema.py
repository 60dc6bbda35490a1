"""The parts of a study file that say what to measure and how to present it."""

from typing import Annotated, Any, Literal, TypeVar

import pydantic
from pydantic import Field

from curricula import InputError, checks

Selection = dict[str, Any]
"""Column to a value, to a list of values, or to `{at_least, at_most}`."""


_NUMBER = pydantic.StrictFloat
_Inches = Annotated[float, Field(ge=1, le=40)]
_CELLS: dict[str, tuple[pydantic.TypeAdapter, str]] = {
    "published": (pydantic.TypeAdapter(_NUMBER | tuple[_NUMBER, _NUMBER]), "a mean or [mean, sd]"),
    "significant": (pydantic.TypeAdapter(pydantic.StrictBool), "true or false"),
}
FIGURES = {
    "curves": "axis measures over task where lines panels log",
    "examples": "measures task where log",
    "spread": "measures task phase under where lines panels log",
    "line": "x measures task phase under where lines panels log",
    "heatmap": "x y measures task phase under where panels minus log",
    "wiring": "where panels",
    "error-signal": "",
    "projections": "where lines panels",
    "accuracies": "where panels",
    "distances": "phase where panels",
    "scaling": "phase where panels",
    "dendrogram": "phase where panels",
    "agreement": "",
    "prediction": "",
    "generations": "measures where panels",
    "front": "where panels",
}
"""Each kind, and the fields that it takes. It must have its `x` and `y`."""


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
    distances: bool = False
    layer: int = -1


class Quantity(Section):
    """A number per network: a measure, for one task or over all, or whether it is `under` a limit.

    It is taken at the end of training, or of a `phase`.
    """

    task: str | None = None
    phase: pydantic.NonNegativeInt | None = None
    under: float | None = None
    where: Selection = {}

    @property
    def by_phase(self) -> bool:
        """Whether it is taken at the ends of phases, because `phase` is given or stands where a factor could."""
        fields = ("by", "each", "lines", "panels", "where", "below", "above", "same_as", "minus")
        named = [
            *(key for name in fields for key in getattr(self, name, None) or ()),
            *(getattr(self, name, "") for name in ("x", "y", "rises_with", "falls_with", "peaks_along", "dips_along")),
        ]
        return self.phase is not None or "phase" in named


class Table(Quantity):
    title: str
    note: str = ""
    measures: list[str] = Field(["sse"], min_length=1)
    by: list[str] = []
    contrast: str | None = None
    sample: int = Field(10, ge=2, le=1000)
    published: list[dict[str, Any]] = []
    standard_errors: bool = False
    rounded_to: float = Field(0, ge=0)
    significant: list[dict[str, Any]] = []
    terminal: bool = False

    @pydantic.model_validator(mode="after")
    def _cells_hold_values(self) -> "Table":
        for field, (kind, wanted) in _CELLS.items():
            for cell in getattr(self, field):
                values = [cell[name] for name in self.measures if name in cell]
                if not values:
                    raise InputError(f"{field} row {cell} has none of the table's measures, {self.measures}")
                try:
                    list(map(kind.validate_python, values))
                except pydantic.ValidationError:
                    raise InputError(f"{field} row {cell}: each measure must be {wanted}") from None
        return self


class Claim(Quantity):
    text: str
    measure: str = "sse"
    each: list[str] = []
    at_least: float | None = None
    at_most: float | None = None
    below: Selection | None = None
    above: Selection | None = None
    same_as: Selection | None = None
    margin: float | None = Field(None, ge=0)
    ratio: float = 1.0
    rises_with: str | None = None
    falls_with: str | None = None
    peaks_along: str | None = None
    dips_along: str | None = None

    @property
    def along(self) -> str | None:
        """The factor, or for a rise or a fall perhaps the measure, against which it is judged."""
        return self.rises_with or self.falls_with or self.peaks_along or self.dips_along

    @pydantic.model_validator(mode="after")
    def _one_test(self) -> "Claim":
        tests = (
            "at_least",
            "at_most",
            "below",
            "above",
            "same_as",
            "rises_with",
            "falls_with",
            "peaks_along",
            "dips_along",
        )
        if sum(getattr(self, name) is not None for name in tests) != 1:
            raise InputError(f"a claim needs exactly one of {', '.join(tests)}")
        if self.ratio != 1 and self.below is None and self.above is None:
            raise InputError("ratio needs below or above")
        if self.by_phase and self.phase is None and "phase" not in (*self.where, *self.each, self.along):
            raise InputError("a claim that compares with a phase needs a phase of its own")
        if self.margin is not None and self.same_as is None:
            raise InputError("margin needs same_as")
        return self


class Style(Section):
    """How figures look. `[style]` sets it for all, and a figure's own keys win."""

    labels: dict[str, str] = {}
    levels: dict[str, str] = {}
    colours: dict[str, str] = {}
    colour_map: str | None = None
    size: tuple[_Inches, _Inches] | None = None
    xlim: tuple[pydantic.FiniteFloat, pydantic.FiniteFloat] | None = None
    ylim: tuple[pydantic.FiniteFloat, pydantic.FiniteFloat] | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    letters: bool = False
    pdf: bool = False

    @pydantic.model_validator(mode="after")
    def _known_colours(self) -> "Style":
        if self.colours or self.colour_map:
            import matplotlib

            checks.one_of("colour_map", self.colour_map or "viridis", matplotlib.colormaps)
            for name in (name for name, each in self.colours.items() if not matplotlib.colors.is_color_like(each)):
                raise InputError(f'colours.{name} must be a colour, such as "navy" or "#0072B2"')
        return self

    def over_style(self, base: "Style") -> "Style":
        """With what it leaves unset taken from another."""
        own = self.model_dump(include=set(Style.model_fields), exclude_unset=True)
        merged = {key: getattr(base, key) | each if isinstance(each, dict) else each for key, each in own.items()}
        return base.model_copy(update=merged)


class Figure(Quantity, Style):
    kind: str
    title: str
    caption: str = ""
    lead: bool = False
    measures: list[str] = Field(["sse"], min_length=1)
    over: list[str] = []
    axis: Literal["epoch", "trials"] | None = None
    x: str | None = None
    y: str | None = None
    lines: list[str] = []
    panels: list[str] = []
    minus: Selection | None = None
    log: Literal["", "x", "y", "xy"] = ""

    @pydantic.model_validator(mode="after")
    def _fields_suit_the_kind(self) -> "Figure":
        fields = FIGURES[checks.one_of("kind", self.kind, FIGURES)].split()
        for name in sorted(self.model_fields_set - {"kind", "title", "caption", "lead", *Style.model_fields, *fields}):
            raise InputError(f"a figure of kind {self.kind!r} takes no {name}")
        for name in (name for name in "xy" if name in fields and getattr(self, name) is None):
            raise InputError(f"a figure of kind {self.kind!r} needs {name}, the name of a factor")
        if self.kind in ("spread", "heatmap") and len(self.measures) > 1:
            raise InputError(f"a figure of kind {self.kind!r} takes one measure")
        checks.names("x, y, lines and panels", [each for each in (self.x, self.y, *self.lines, *self.panels) if each])
        return self


class Exclude(Section):
    measure: str
    at_least: float
    across: list[str] = []


class Readings(Section):
    """The factors that stand for open `choices`, and those `by` whose levels the readings are counted apart."""

    choices: list[str] = Field(min_length=1)
    by: list[str] = []


class Prediction(Section):
    target: str = "sse"
    agreement: list[str] = []


class Presentation(Section):
    title: str = ""
    question: str = ""
    description: str = ""
    style: Style = Style()
    tables: list[Table] = []
    claims: list[Claim] = []
    figures: list[Figure] = []
    readings: Readings | None = None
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
