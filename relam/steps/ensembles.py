"""Whatever the source, steps see an ensemble: trajectories in numbered batches."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import attrs
import numpy as np
import xarray as xr

from relam.core.arrays import Floats, Integers, ranges
from relam.core.errors import RelamError
from relam.core.events import EventChoice, EventTimes, describe_event, mark_events, read_event
from relam.core.flow import Event, Flow
from relam.core.plugin import Plugin
from relam.core.provenance import content_fingerprint, fingerprint, random_stream
from relam.core.registry import configure, registry
from relam.core.roles import FlowSource
from relam.core.schema import Outcome, grows
from relam.core.trajectories import (
    TIME_TOLERANCE,
    check_variable,
    first_within,
    select_trajectories,
    shorten,
)
from relam.steps.contracts import check_initial_states, check_runs
from relam.steps.initial import Initial, read_initial
from relam.steps.jobs import Settings
from relam.steps.models import SurrogateSource
from relam.steps.results import REFERENCE, Result, as_result

Source = Annotated[str | Path | xr.Dataset | Result | FlowSource, REFERENCE]
"""A flow source by name or as an object, stored trajectories, or a fitted surrogate."""

_BATCH_BYTES = 256 << 20
_TRAJECTORY_BYTES = 4 << 30


class Ensemble(ABC):
    """Trajectories with their events marked, in batches that can be made in any order.

    Attributes:
        flow: What they are trajectories of.
        every: The time between snapshots.
        duration: The longest that one can be.
        size: How many there are, or None for all that are stored or as many as are asked for.
        event: The user's definition of the event, if it replaces the source's.
        plugins: The plugin that runs them, if any.
        inputs: The result that they come from, if any.
    """

    flow: Flow
    every: float
    duration: float
    size: int | None
    event: Event | EventTimes | None = None
    plugins: Sequence[Plugin] = ()
    inputs: dict[str, Result]

    @property
    @abstractmethod
    def batches(self) -> int | None:
        """How many batches there are, or None if there is no end to them."""

    @abstractmethod
    def basis(self) -> xr.DataArray | None:
        """Return the flow's basis, if it has one."""

    @abstractmethod
    def _batch(self, unit: int) -> xr.Dataset: ...

    @abstractmethod
    def _recipe(self) -> dict[str, Any]: ...

    @property
    def is_endless(self) -> bool:
        """Whether it runs new trajectories for as long as a step asks for more."""
        return False

    def units(self) -> Iterable[int]:
        """Return the numbers of the batches."""
        return itertools.count() if self.batches is None else range(self.batches)

    def batch(self, unit: int) -> xr.Dataset:
        """Return one batch, loaded."""
        batch = self._batch(unit)
        if self.event:
            batch = mark_events(batch, self.flow, self.event)
        return batch.assign_attrs(duration=self.duration, event=self.recipe()["event"])

    def recipe(self) -> dict[str, Any]:
        """Return the attributes that determine the trajectories."""
        recipe = {"flow": attrs.asdict(self.flow), "every": self.every, "duration": self.duration}
        recipe |= {"trajectories": self.size} | self._recipe()
        return recipe | ({"event": describe_event(self.event)} if self.event else {})

    def adopt_event(self, event: Event | None) -> None:
        """Mark this event in place of the source's, unless they are the same."""
        if event is not None and describe_event(event) != self.recipe()["event"]:
            check_variable(self.flow, event.variable)
            self.event = event

    @cached_property
    def fingerprint(self) -> str:
        """The same for two ensembles exactly if they give the same batches."""
        return fingerprint([self.recipe(), [result.fingerprint for result in self.inputs.values()]])


@attrs.define(kw_only=True, slots=False, eq=False)
class _Simulation(Ensemble):
    source: FlowSource | SurrogateSource
    flow: Flow
    every: float
    duration: float
    size: int | None
    seed: int
    initial: Floats | None
    origin: str | None
    inputs: dict[str, Result]

    def __attrs_post_init__(self) -> None:
        self.snapshots = math.floor(min(self.duration / self.every, 1e18) + TIME_TOLERANCE) + 1
        if self.snapshots < 2:
            raise RelamError(
                f"The duration {self.duration:g} is shorter than the time between snapshots, "
                f"{self.every:g}."
            )
        trajectory_bytes = 8 * self.flow.size * self.snapshots
        if trajectory_bytes > _TRAJECTORY_BYTES:
            raise RelamError(
                f"One trajectory could take {trajectory_bytes / 2**30:,.0f} GiB, and the limit is "
                f"{_TRAJECTORY_BYTES >> 30}. Use a shorter --duration or a longer --every."
            )
        self.duration = (self.snapshots - 1) * self.every
        self.batch_size = max(1, min(self.source.batch_size, _BATCH_BYTES // trajectory_bytes))

    @property
    def is_endless(self) -> bool:
        return self.size is None

    @property
    def batches(self) -> int | None:
        return None if self.size is None else math.ceil(self.size / self.batch_size)

    def basis(self) -> xr.DataArray | None:
        return self.source.basis()

    def _recipe(self) -> dict[str, Any]:
        start = {
            "source": self.source.identity(),
            "seed": self.seed,
            "initial": None if self.initial is None else content_fingerprint(self.initial),
        }
        # Ensembles of one origin share their trajectories, however long or finely they are run.
        origin = self.origin or fingerprint([self.source.name, start["initial"] or self.seed])
        return start | {"origin": origin, "event": describe_event(self.flow.event)}

    def _batch(self, unit: int) -> xr.Dataset:
        first = unit * self.batch_size
        numbers = (
            first + np.arange(self.batch_size)[: None if self.size is None else self.size - first]
        )
        initial = self._initial_states(numbers)
        runs = self.source.simulate(initial.copy(), every=self.every, snapshots=self.snapshots)
        check_runs(self.source.name, runs, initial, self.snapshots, self.flow)
        lengths = runs["length"].values.astype(np.int64)
        blow_up = first_within(_non_finite_snapshots(runs), lengths)
        outcome = np.where(blow_up < 0, Outcome.CENSORED, Outcome.DIVERGED).astype(np.int8)
        runs = runs.assign(
            time=("snapshot", ranges(np.zeros_like(lengths), lengths) * self.every),
            trajectory=numbers,
            group=("trajectory", self.source.groups(numbers)),
            outcome=("trajectory", outcome),
        ).assign_attrs(flow=attrs.asdict(self.flow), every=self.every)
        runs = shorten(runs, np.where(blow_up < 0, lengths, np.maximum(blow_up, 1)))
        return mark_events(runs, self.flow, self.flow.event)

    def _initial_states(self, numbers: Integers) -> Floats:
        if self.initial is not None:
            return self.initial[numbers]
        # Drawing in blocks of a fixed size makes a trajectory's start depend on the seed and its
        # number alone: not on how many are run, for how long, or how often they are recorded.
        size = self.source.batch_size
        blocks = range(numbers[0] // size, numbers[-1] // size + 1)
        streams = (random_stream(self.seed, "initial states", block) for block in blocks)
        drawn = [self.source.initial_states(size, rng) for rng in streams]
        for states in drawn:
            check_initial_states(self.source.name, states, size, self.flow)
        return np.concatenate(drawn)[numbers - blocks[0] * size]


def _non_finite_snapshots(runs: xr.Dataset) -> Integers:
    found = [
        np.flatnonzero(~np.isfinite(variable.values)) // (variable.size // len(variable))
        for variable in runs.variables.values()
        if variable.dims[:1] == ("snapshot",)
    ]
    return np.unique(np.concatenate(found))


class _Stored(Ensemble):
    def __init__(self, stored: Result, size: int | None) -> None:
        self.stored, self.size, self.inputs = stored, size, {"source": stored}
        self.flow = stored.flow
        self.every, self.duration = stored.attributes["every"], stored.attributes["duration"]

    @cached_property
    def _data(self) -> xr.Dataset:
        data = self.stored.open().copy()
        for variable in data.variables.values():
            if "snapshot" not in variable.dims:
                variable.load()
        if (self.size or 0) > data.sizes["trajectory"]:
            raise RelamError(
                f"{self.stored.label} holds {data.sizes['trajectory']} trajectories, not "
                f"{self.size}."
            )
        if isinstance(self.event, EventTimes):
            self.event.check_numbers(set(data["trajectory"].values.tolist()))
        return data

    @cached_property
    def _members(self) -> list[Integers]:
        sizes = 8 * self.flow.size * self._data["length"].values[: self.size]
        batch = np.cumsum(sizes) // (_BATCH_BYTES // 4)
        return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(batch)) + 1)

    @property
    def batches(self) -> int:
        return len(self._members)

    def basis(self) -> xr.DataArray | None:
        return self._data.get("basis")

    def _recipe(self) -> dict[str, Any]:
        return self.stored.inherited("source", "origin")

    def _batch(self, unit: int) -> xr.Dataset:
        batch = select_trajectories(self._data, self._members[unit])
        return batch.drop_vars([n for n, v in batch.variables.items() if not grows(v)]).compute()


def open_ensemble(
    source: Source,
    *,
    others: Sequence[type[Plugin] | Plugin] = (),
    settings: Settings,
    size: int | None,
    duration: float | None,
    every: float | None,
    initial: Initial | None = None,
    event: EventChoice | None,
    final: bool,
    seed: int,
) -> tuple[Ensemble, list[Plugin]]:
    """Resolve a source, and configure it together with the `others` that share its settings."""
    chosen = _resolve(source)
    own = [] if isinstance(chosen, Result) else [chosen]
    plugins = configure([*own, *others], settings)
    ensemble: Ensemble
    if isinstance(chosen, Result) and chosen.kind == "trajectories":
        ensemble = _Stored(chosen, size)
        fixed = {"duration": (duration, ensemble.duration), "every": (every, ensemble.every)}
        for name, (asked, stored) in fixed.items():
            if asked not in (None, stored):
                raise RelamError(f"{chosen.label} was run with --{name} {stored:g}: leave it out.")
        if initial is not None:
            raise RelamError(f"{chosen.label} is already simulated: leave out --initial.")
    else:
        runner = SurrogateSource(chosen, every) if isinstance(chosen, Result) else plugins[0]
        assert isinstance(runner, FlowSource | SurrogateSource)  # noqa: S101  (for the type checker)
        flow = runner.describe()
        states, origin = (None, None) if initial is None else read_initial(initial, flow, size)
        ensemble = _Simulation(
            source=runner,
            flow=flow,
            every=every or flow.every,
            duration=duration or flow.duration,
            size=size if states is None else len(states),
            seed=seed,
            initial=states,
            origin=origin,
            inputs={"source": chosen} if isinstance(chosen, Result) else {},
        )
    ensemble.plugins = plugins[: len(own)]
    ensemble.event = read_event(event, ensemble.flow, final=final)
    if isinstance(ensemble.event, EventTimes) and isinstance(ensemble, _Simulation):
        ensemble.event.check_numbers(range(ensemble.size or 0))
    return ensemble, plugins[len(own) :]


def _resolve(source: Source) -> FlowSource | type[FlowSource] | Result:
    if isinstance(source, FlowSource):
        return source
    if isinstance(source, str):
        path = Path(source).expanduser()
        names_a_path = path.exists() or path.suffix or path.name != source
        if source in registry().of_role(FlowSource) or not names_a_path:
            return registry().find(source, FlowSource)
    return as_result(source, "trajectories", "model")
