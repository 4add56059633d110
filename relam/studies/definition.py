"""Read a study and check its shape. What the steps make of their options is checked in planning."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs

from relam.core.errors import RelamError, unknown
from relam.core.registry import registry
from relam.core.values import Seed, convert

_STUDY_KEYS = ("title", "description", "extends", "seed", "plugins", "steps")
STEP_KEYS = ("run", "settings", "sweep", "only", "show", "optional")


@attrs.frozen(kw_only=True)
class StepDefinition:
    """One table under [steps].

    Attributes:
        name: The table's name, by which later steps refer to its results.
        run: The command.
        options: The keyword arguments of the command's Python function.
        settings: Plugin settings for this step alone.
        sweep: Lists of values for options or settings. Each combination gives one result.
        only: Restricts the results of earlier sweeps that the step is applied to.
        show: Which results the report draws in detail: all, none, those with these values, or by
            default up to three, and else the first.
        optional: Whether to leave out, and not refuse, a result whose plugin lacks its libraries.
    """

    name: str
    run: str
    options: dict[str, Any]
    settings: dict[str, Any]
    sweep: dict[str, list[Any]]
    only: dict[str, list[Any]]
    show: bool | dict[str, list[Any]] | None
    optional: bool


@attrs.frozen(kw_only=True)
class Study:
    """A whole study.

    Attributes:
        name: The default name of its output folder.
        folder: What the paths in it are relative to.
        title: Heads the report.
        description: Opens the report.
        seed: Is added to every step's own seed.
        plugins: Settings for every step that names the plugin.
        steps: In the order that they run.
    """

    name: str
    folder: Path
    title: str
    description: str
    seed: int
    plugins: dict[str, dict[str, Any]]
    steps: list[StepDefinition]


def read_study(study: str | Path | Mapping[str, Any]) -> Study:
    """Read a built-in study by name, a TOML file, or a mapping with the same keys."""
    if isinstance(study, Mapping):
        return _structure(_extended(study, Path(), []), "study", Path())
    path = _locate(study, Path())
    return _structure(_extended(_read(path), path.parent, [path.resolve()]), path.stem, path.parent)


def _locate(study: str | Path, folder: Path) -> Path:
    path = folder / Path(study).expanduser()
    if path.is_file():
        return path
    if str(study) not in registry().studies:
        missing = f"There is no file {path}. " if path.suffix else ""
        raise RelamError(f"{missing}{unknown('study', str(study), registry().studies)}")
    return registry().studies[str(study)]


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise RelamError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise RelamError(f"{path} is not valid TOML: {error}.") from None


def _extended(content: Mapping[str, Any], folder: Path, chain: list[Path]) -> Mapping[str, Any]:
    """Lay a study over the one that it `extends`."""
    if "extends" not in content:
        return content
    base = _locate(convert("extends", content["extends"], str), folder)
    if base.resolve() in chain:
        raise RelamError(f"{base} extends itself.")
    return dict(_merged(_extended(_read(base), base.parent, [*chain, base.resolve()]), content))


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return dict(base) | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _structure(content: Mapping[str, Any], name: str, folder: Path) -> Study:
    require_known("key", content, _STUDY_KEYS)
    steps, plugins = (_table(f"[{key}]", content.get(key, {})) for key in ("steps", "plugins"))
    if not steps:
        raise RelamError(
            'The study has no steps. Add a table such as [steps.a] with run = "sample".'
        )
    return Study(
        name=name,
        folder=folder,
        title=convert("title", content.get("title", name), str),
        description=convert("description", content.get("description", ""), str),
        seed=convert("seed", content.get("seed", 0), Seed),
        plugins={key: _table(f"[plugins.{key}]", table) for key, table in plugins.items()},
        steps=[_step(key, _table(f"[steps.{key}]", table)) for key, table in steps.items()],
    )


def _step(name: str, table: dict[str, Any]) -> StepDefinition:
    where = f"[steps.{name}]"
    if not re.fullmatch(r"\w[\w-]{0,60}", name):
        raise RelamError(f"{where}: a step's name may hold only letters, digits, - and _.")
    if "run" not in table:
        raise RelamError(f'{where} must say what it runs, such as run = "sample".')

    def lists(key: str) -> dict[str, list[Any]]:
        given = _undotted(_table(f"{key} in {where}", table.get(key, {})))
        found = {k: list(v) if isinstance(v, list | tuple) else [v] for k, v in given.items()}
        for swept, values in found.items():
            if not values or any(values.count(value) > 1 for value in values[:1000]):
                raise RelamError(f"{where}: {key}.{swept} must list at least one value, each once.")
        return found

    show = table.get("show")
    return StepDefinition(
        name=name,
        run=convert(f"run in {where}", table["run"], str),
        options={key: value for key, value in table.items() if key not in STEP_KEYS},
        settings=_undotted(_table(f"settings in {where}", table.get("settings", {}))),
        sweep=lists("sweep"),
        only=lists("only"),
        show=show if show is None or isinstance(show, bool) else lists("show"),
        optional=convert(f"optional in {where}", table.get("optional", False), bool),
    )


def _table(where: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise RelamError(f"{where} must be a table of keys and values, not {value!r}.")
    return dict(value)


def _undotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `nmm.reynolds = 300` as a nested table, but here it is one key."""
    flat = {key: value for key, value in table.items() if not isinstance(value, Mapping)}
    nested = {key: value for key, value in table.items() if key not in flat}
    return flat | {f"{key}.{k}": v for key, value in nested.items() for k, v in value.items()}


def require_known(what: str, keys: Collection[str], known: Collection[str]) -> None:
    """Refuse the first key that is not known, with a suggestion."""
    for key in keys:
        if key not in known:
            raise unknown(what, key, known)
