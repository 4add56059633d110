"""Find the events of an ensemble, and the quiet stretches between them.

Events are seen at snapshots: an event's time is that of the first snapshot inside it.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import xarray as xr

from relam.core.arrays import Flags, Floats, Integers, offsets
from relam.core.errors import RelamError
from relam.core.flow import Event, Flow
from relam.core.schema import Outcome
from relam.core.trajectories import (
    TIME_TOLERANCE,
    check_variable,
    first_within,
    observe,
    positions,
    shorten,
    start_times,
)
from relam.core.values import convert

EventChoice = str | Mapping[int, Sequence[float]]
"""A condition such as "k > 0.1", or the event times of each trajectory by its number."""


@attrs.frozen
class EventTimes:
    """Events that the user gives, as times by trajectory number."""

    times: dict[int, tuple[float, ...]]
    final: bool = False

    def check_numbers(self, existing: Container[int]) -> None:
        """Refuse times for a trajectory that does not exist."""
        for number in self.times:
            if number not in existing:
                raise RelamError(f"Event times are given for trajectory {number}: there is none.")

    def __str__(self) -> str:
        return "at given times"


def read_event(choice: EventChoice | None, flow: Flow, *, final: bool) -> Event | EventTimes | None:
    """Check the user's definition of the event, if there is one."""
    if choice is None:
        if final:
            raise RelamError("--final describes an event: give one with --event.")
        return None
    if isinstance(choice, Mapping):
        times = {
            convert("A trajectory's number", number, int): convert(
                "A trajectory's event times", values, tuple[float, ...]
            )
            for number, values in choice.items()
        }
        return EventTimes(times, final)
    event = Event.parse(convert("The event", choice, str), final=final)
    check_variable(flow, event.variable)
    return event


def describe_event(event: Event | EventTimes | None) -> dict[str, Any] | None:
    """Return an event as results record it in their attributes."""
    return None if event is None else {"description": str(event), **attrs.asdict(event)}


def mark_events(
    trajectories: xr.Dataset, flow: Flow, event: Event | EventTimes | None
) -> xr.Dataset:
    """List the events of loaded trajectories. A final event also ends its trajectory."""
    lengths, outcome = trajectories["length"].values, trajectories["outcome"].values
    inside = np.flatnonzero(_inside_event(trajectories, flow, event))
    owner = np.searchsorted(offsets(lengths), inside, side="right") - 1
    # A blow-up crosses every threshold on its way, so a diverged trajectory has no events.
    sound = outcome[owner] != Outcome.DIVERGED
    inside, owner = inside[sound], owner[sound]
    time = trajectories["time"].values
    if event is not None and event.final:
        first = first_within(inside, lengths)
        (owner,) = np.nonzero(first >= 0)
        onsets = ends = offsets(lengths)[owner] + first[owner]
        outcome = np.where(outcome == Outcome.DIVERGED, outcome, first >= 0).astype(np.int8)
        trajectories = shorten(trajectories, np.where(first >= 0, first + 1, lengths))
    else:
        begins = (np.diff(inside, prepend=-2) > 1) | (np.diff(owner, prepend=-1) > 0)
        onsets, ends, owner = inside[begins], inside[np.roll(begins, -1)], owner[begins]
    return trajectories.drop_dims("event", errors="ignore").assign(
        outcome=("trajectory", outcome),
        event_time=("event", time[onsets]),
        event_end=("event", time[ends]),
        event_trajectory=("event", trajectories["trajectory"].values[owner]),
    )


def _inside_event(trajectories: xr.Dataset, flow: Flow, event: Event | EventTimes | None) -> Flags:
    if isinstance(event, Event):
        return event.holds(observe(trajectories, flow, event.variable))
    inside = np.zeros(trajectories.sizes["snapshot"], dtype=bool)
    given = event.times if event else {}
    lengths, time = trajectories["length"].values, trajectories["time"].values
    every = trajectories.attrs["every"]
    numbers = trajectories["trajectory"].values.tolist()
    for number, start, length in zip(numbers, offsets(lengths), lengths, strict=True):
        for moment in given.get(number, ()):
            step = int(np.ceil((moment - time[start]) / every - TIME_TOLERANCE))
            if moment < time[start] or step >= length:
                raise RelamError(
                    f"The event time {moment:g} lies outside trajectory {number}, which runs "
                    f"from {time[start]:g} to {time[start + length - 1]:g}."
                )
            inside[start + step] = True
    return inside


def next_events(trajectories: xr.Dataset, snapshots: Integers) -> Floats:
    """Return the time of the next event after each snapshot, or NaN if its trajectory has none."""
    starts, time = offsets(trajectories["length"].values), trajectories["event_time"].values
    owner = positions(trajectories, trajectories["event_trajectory"].values)
    steps = np.rint((time - start_times(trajectories)[owner]) / trajectories.attrs["every"])
    following = np.searchsorted(starts[owner] + steps, snapshots, side="right")
    same = np.append(owner, -1)[following] == np.searchsorted(starts, snapshots, side="right") - 1
    return np.where(same, np.append(time, np.nan)[following], np.nan)


def observed_until(trajectories: xr.Dataset) -> Floats:
    """Return the time to which each trajectory would have been watched, but for a final event."""
    is_final = (trajectories.attrs.get("event") or {}).get("final", False)
    cut_short = is_final & (trajectories["outcome"].values == Outcome.RELAMINARISED)
    planned = trajectories.attrs.get("duration", np.inf)
    return start_times(trajectories) + np.where(cut_short, planned, trajectories["lifetime"].values)


def quiet_stretches(trajectories: xr.Dataset) -> xr.Dataset:
    """Cut trajectories at their events.

    Returns:
        Over `span`: the `trajectory`, its start time `origin` and the time that it is
        `observed_until`; the times `first` and `last` of the stretch's snapshots, all outside any
        event; and `next_event`, which is NaN if the record ends instead. An empty stretch has
        `last` before `first`.
    """
    every = trajectories.attrs["every"]
    origin = start_times(trajectories)
    whole = np.arange(len(origin))
    of_event = positions(trajectories, trajectories["event_trajectory"].values)
    onset, end = trajectories["event_time"].values, trajectories["event_end"].values

    # Each trajectory opens a stretch and so does the end of each event; each event closes one and
    # so does the end of each trajectory. Stable sorts by trajectory pair them up.
    owner = np.concatenate([whole, of_event])
    opening = np.argsort(owner, kind="stable")
    closing = np.argsort(np.concatenate([of_event, whole]), kind="stable")
    stretches = {
        "trajectory": trajectories["trajectory"].values[owner[opening]],
        "origin": origin[owner[opening]],
        "observed_until": observed_until(trajectories)[owner[opening]],
        "first": np.concatenate([origin, end + every])[opening],
        "last": np.concatenate([onset - every, origin + trajectories["lifetime"].values])[closing],
        "next_event": np.concatenate([onset, np.full(len(whole), np.nan)])[closing],
    }
    return xr.Dataset({name: ("span", values) for name, values in stretches.items()})
