"""The built-in studies, which are ordinary study files."""

from pathlib import Path

TEMPLATE = Path(__file__).parent / "template.toml"


def builtin() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "builtin").glob("*.toml"))}


def plugins_of(study: Path) -> list[Path]:
    """The plug-in that stands beside a built-in study, if it has one."""
    return [path for path in [study.with_suffix(".py")] if path.exists()]
