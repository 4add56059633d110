"""Turn a study into jobs. Every mistake that needs no data to find is found here."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from relam.core.errors import MissingLibraryError, RelamError
from relam.core.plugin import setting_types
from relam.core.registry import registry
from relam.engine.jobs import Job
from relam.engine.results import REFERENCE
from relam.studies.arguments import Arguments
from relam.studies.commands import command_named
from relam.studies.definition import STEP_KEYS, StepDefinition, require_known

Point = dict[str, Any]
"""The swept values that lead to a result, such as {"horizon": 300}."""

Variant = tuple[Point, dict[str, Job | str]]

MOST_RESULTS = 2000
_FEW_RESULTS = 3


@attrs.frozen(kw_only=True)
class Planned:
    """One result of a study: its step, where in the sweeps it lies, and the job that makes it."""

    step: str
    label: str
    point: Point
    show: bool
    job: Job


@attrs.define
class Plan:
    """Every result of a study, and for each that is left out its step, point and the reason."""

    results: list[Planned] = attrs.field(factory=list)
    left_out: list[tuple[str, Point, str]] = attrs.field(factory=list)

    def notices(self) -> list[str]:
        """Say what is left out, once for each reason."""
        steps: dict[str, dict[str, None]] = {}
        for step, _, reason in self.left_out:
            steps.setdefault(reason, {})[step] = None
        return [
            f"Results of {', '.join(names)} are left out: {why}" for why, names in steps.items()
        ]

    def made_by(self, step: object) -> list[tuple[Point, Job | str]]:
        """Return the job at each of a step's points, or why there is none."""
        made = [(result.point, result.job) for result in self.results if result.step == step]
        return [*made, *((point, why) for name, point, why in self.left_out if name == step)]


def plan_study(arguments: Arguments, stores: Path) -> Plan:
    """Plan every result of the study, to be kept in `stores`, or raise the first mistake."""
    for name, settings in arguments.study.plugins.items():
        with naming(f"[plugins.{name}]"):
            require_known("plugin", [name], registry().plugins)
            require_known(f"{name} setting", settings, setting_types(registry().plugins[name]))
    plan = Plan()
    for step in arguments.study.steps:
        with naming(f"[steps.{step.name}]"):
            _plan_step(arguments.overridden(step), arguments, stores, plan)
    arguments.check_all_used()
    return plan


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Say where in the study a mistake lies."""
    try:
        yield
    except RelamError as error:
        raise RelamError(f"In {place}: {error}") from None


def _plan_step(step: StepDefinition, arguments: Arguments, stores: Path, plan: Plan) -> None:
    command = command_named(step.run)
    require_known("key", step.options, [*command.options, *STEP_KEYS])
    variants = _variants(step, plan)
    _check_choice(step.only, variants)
    variants = [variant for variant in variants if _matches(variant[0], step.only)]
    _check_choice(step.show if isinstance(step.show, dict) else {}, variants)
    first = variants[0][0]
    varying = {key for point, _ in variants for key in point if point[key] != first.get(key)}
    jobs = {result.job.fingerprint: result.job for result in plan.results}
    labels = {result.label.casefold() for result in plan.results}
    for index, (point, inputs) in enumerate(variants):
        label = _label(step.name, {k: v for k, v in point.items() if k in varying}, labels)
        given = arguments.of(step, {key: point[key] for key in step.sweep}, inputs)
        job = _plan_job(step, given | {"output": stores / f"{label}.zarr"}, inputs)
        if isinstance(job, str):
            plan.left_out.append((step.name, point, job))
            continue
        show = _matches(point, step.show) if isinstance(step.show, dict) else step.show
        plan.results.append(
            Planned(
                step=step.name,
                label=label,
                point=point,
                show=(index == 0 or len(variants) <= _FEW_RESULTS) if show is None else show,
                # Two steps that ask for the same result share one store.
                job=jobs.setdefault(job.fingerprint, job),
            )
        )


def _plan_job(step: StepDefinition, given: Point, inputs: Mapping[str, Job | str]) -> Job | str:
    """Return the job, or the reason to leave it out."""
    for reason in inputs.values():
        if isinstance(reason, str):
            return reason
    try:
        return command_named(step.run).plan(**given)
    except RelamError as error:
        if step.optional and isinstance(error, MissingLibraryError):
            return str(error)
        raise RelamError(f"{error}{_sweep_hint(step, str(error))}") from None


def _sweep_hint(step: StepDefinition, message: str) -> str:
    for key, value in (step.options | step.settings).items():
        if isinstance(value, list) and repr(value) in message:
            return f" To run several, write sweep.{key} = {value}."
    return ""


def _variants(step: StepDefinition, plan: Plan) -> list[Variant]:
    """Combine the step's own sweep with its inputs' results, wherever their values agree."""
    _check_size(math.prod(map(len, step.sweep.values())))
    combinations = itertools.product(*step.sweep.values())
    variants: list[Variant] = [(dict(zip(step.sweep, c, strict=True)), {}) for c in combinations]
    for key in command_named(step.run).marked(REFERENCE):
        joined: list[Variant] = []
        for point, inputs in variants:
            name = point[key] if key in step.sweep else step.options.get(key)
            results = plan.made_by(name) if isinstance(name, str) else []
            joined += [
                (earlier | point, inputs | {key: job})
                for earlier, job in results
                if all(point.get(k, value) == value for k, value in earlier.items())
            ]
            joined += [] if results else [(point, inputs)]
            _check_size(len(joined))
        variants = joined
    return variants


def _check_size(results: int) -> None:
    if results > MOST_RESULTS:
        raise RelamError(f"The sweeps give more than {MOST_RESULTS} results. Split the study.")


def _check_choice(choice: Mapping[str, list[Any]], variants: list[Variant]) -> None:
    if not variants:
        raise RelamError("No results of its inputs have the swept values that it needs.")
    require_known("swept key", choice, {key for point, _ in variants for key in point})
    for key, values in choice.items():
        for value in values:
            if all(point.get(key) != value for point, _ in variants):
                raise RelamError(f"No result has {key} = {value!r}.")


def _matches(point: Point, choice: Mapping[str, list[Any]]) -> bool:
    return all(point.get(key) in values for key, values in choice.items())


def _label(step: str, point: Point, taken: set[str]) -> str:
    """Return a name for a result that is safe and distinct on any file system."""
    parts = (f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in point.items())
    label = re.sub(r"[^\w=.-]+", "_", "-".join([step, *parts]))[:120]
    while label.casefold() in taken:
        label += "_"
    taken.add(label.casefold())
    return label
