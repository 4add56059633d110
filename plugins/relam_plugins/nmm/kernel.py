"""Integrate many trajectories at once, one in each lane of the processor's vectors.

States lie as [mode, lane] and every loop over lanes is innermost, so LLVM vectorises across
trajectories. A lane whose trajectory ends takes the next one. Everything compiled is in this one
file, because numba's cache does not notice a change in another.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from relam.core.arrays import Floats, Integers, offsets

LANES = 16
MODES = 9

# fmt: off
TERMS = (
    (1, 2, 3), (1, 6, 8),
    (2, 1, 3), (2, 4, 6), (2, 5, 7), (2, 5, 8),
    (3, 4, 7), (3, 4, 8),
    (4, 1, 5), (4, 2, 6), (4, 3, 7), (4, 3, 8),
    (5, 1, 4), (5, 2, 7), (5, 2, 8), (5, 3, 6),
    (6, 1, 7), (6, 1, 8), (6, 2, 4), (6, 3, 5),
    (7, 1, 6), (7, 2, 5), (7, 3, 4),
    (8, 2, 5), (8, 3, 4),
)
"""The (i, j, k) of each distinct Q_ijk. The others repeat these, as `_slope` shows."""
# fmt: on

State = tuple[float, ...]
System = tuple[float, State, State]
"""The forcing of mode 1, each mode's viscous decay rate, and the coefficient of each term."""

# Contraction into fused multiply-adds is the only liberty: full fastmath would hide NaNs.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}
_inlined: Callable[[Any], Any] = numba.njit(forceinline=True, **_OPTIONS)
_compiled: Callable[[Any], Any] = numba.njit(cache=True, **_OPTIONS)


@_inlined
def _slope(a: State, system: System) -> State:
    forcing, damping, q = system
    a1, a2, a3, a4, a5, a6, a7, a8, a9 = a
    # Modes 1 and 9 are both mean profiles, and enter every coupling alike.
    mean = a1 + a9
    stress = q[0] * a2 * a3 + q[1] * a6 * a8
    return (
        forcing - damping[0] * a1 + stress,
        q[2] * mean * a3 + q[3] * a4 * a6 + (q[4] * a7 + q[5] * a8) * a5 - damping[1] * a2,
        q[6] * (a4 * a7 + a5 * a6) + q[7] * a4 * a8 - damping[2] * a3,
        q[8] * mean * a5 + q[9] * a2 * a6 + (q[10] * a7 + q[11] * a8) * a3 - damping[3] * a4,
        q[12] * mean * a4 + (q[13] * a7 + q[14] * a8) * a2 + q[15] * a3 * a6 - damping[4] * a5,
        (q[16] * a7 + q[17] * a8) * mean + q[18] * a2 * a4 + q[19] * a3 * a5 - damping[5] * a6,
        q[20] * mean * a6 + q[21] * (a2 * a5) + q[22] * (a3 * a4) - damping[6] * a7,
        q[23] * (a2 * a5) + q[24] * (a3 * a4) - damping[7] * a8,
        stress - damping[8] * a9,
    )


@_inlined
def _add(a: State, h: float, k: State) -> State:
    """Return a + h k."""
    return (
        a[0] + h * k[0], a[1] + h * k[1], a[2] + h * k[2],
        a[3] + h * k[3], a[4] + h * k[4], a[5] + h * k[5],
        a[6] + h * k[6], a[7] + h * k[7], a[8] + h * k[8],
    )  # fmt: skip


@_inlined
def _load(lanes: Floats, lane: int) -> State:
    return (
        lanes[lane], lanes[LANES + lane], lanes[2 * LANES + lane],
        lanes[3 * LANES + lane], lanes[4 * LANES + lane], lanes[5 * LANES + lane],
        lanes[6 * LANES + lane], lanes[7 * LANES + lane], lanes[8 * LANES + lane],
    )  # fmt: skip


@_inlined
def _store(lanes: Floats, lane: int, a: State) -> None:
    for mode in range(MODES):
        lanes[mode * LANES + lane] = a[mode]


@_compiled
def _rk4(lanes: Floats, steps: int, h: float, system: System) -> None:
    for _ in range(steps):
        for lane in range(LANES):
            a = _load(lanes, lane)
            k1 = _slope(a, system)
            k2 = _slope(_add(a, h / 2, k1), system)
            k3 = _slope(_add(a, h / 2, k2), system)
            k4 = _slope(_add(a, h, k3), system)
            a = _add(_add(_add(_add(a, h / 6, k1), h / 3, k2), h / 3, k3), h / 6, k4)
            _store(lanes, lane, a)


@_compiled
def _dopri5(lanes: Floats, steps: int, h: float, system: System) -> None:
    """Take fixed steps with the fifth-order formula of Dormand & Prince (1980)."""
    for _ in range(steps):
        for lane in range(LANES):
            a = _load(lanes, lane)
            k1 = _slope(a, system)
            k2 = _slope(_add(a, h / 5, k1), system)
            k3 = _slope(_add(_add(a, 3 / 40 * h, k1), 9 / 40 * h, k2), system)
            b = _add(_add(a, 44 / 45 * h, k1), -56 / 15 * h, k2)
            k4 = _slope(_add(b, 32 / 9 * h, k3), system)
            b = _add(_add(a, 19372 / 6561 * h, k1), -25360 / 2187 * h, k2)
            k5 = _slope(_add(_add(b, 64448 / 6561 * h, k3), -212 / 729 * h, k4), system)
            b = _add(_add(_add(a, 9017 / 3168 * h, k1), -355 / 33 * h, k2), 46732 / 5247 * h, k3)
            k6 = _slope(_add(_add(b, 49 / 176 * h, k4), -5103 / 18656 * h, k5), system)
            b = _add(_add(_add(a, 35 / 384 * h, k1), 500 / 1113 * h, k3), 125 / 192 * h, k4)
            _store(lanes, lane, _add(_add(b, -2187 / 6784 * h, k5), 11 / 84 * h, k6))


@_compiled
def _run(
    fifth_order: bool,
    steps: int,
    h: float,
    system: System,
    threshold: float,
    snapshots: int,
    initial: Floats,
    log: Floats,
    length: Integers,
) -> None:
    """Count each trajectory's `length`, and log (state, energy, trajectory) as they are made."""
    count = len(initial)
    lanes = np.zeros(MODES * LANES)
    occupant = np.full(LANES, -1)
    ceiling = np.zeros(LANES)
    waiting = running = row = 0
    while running or waiting < count:
        for lane in range(LANES):
            # Log the lane, then refill it for as long as its trajectory has just ended.
            while occupant[lane] >= 0 or waiting < count:
                if occupant[lane] < 0:
                    occupant[lane], waiting, running = waiting, waiting + 1, running + 1
                    for mode in range(MODES):
                        lanes[mode * LANES + lane] = initial[occupant[lane], mode]
                trajectory = occupant[lane]
                energy = 0.0
                for mode in range(MODES):
                    value = log[row, mode] = lanes[mode * LANES + lane]
                    energy += (value - (mode == 0)) * (value - (mode == 0))
                if length[trajectory] == 0:
                    # Exact solutions never leave the ball |a| <= max(1, |a(0)|), so one that lies
                    # far outside has blown up, however finite it still is.
                    ceiling[lane] = 10 * (2 + np.sqrt(energy)) ** 2
                log[row, MODES] = energy if energy < ceiling[lane] else np.nan
                log[row, MODES + 1] = trajectory
                row += 1
                length[trajectory] += 1
                if threshold < energy < ceiling[lane] and length[trajectory] < snapshots:
                    break
                occupant[lane], running = -1, running - 1
                # An idle lane rests on the laminar state: decay to denormals would slow them all.
                for mode in range(MODES):
                    lanes[mode * LANES + lane] = mode == 0
        if running and fifth_order:
            _dopri5(lanes, steps, h, system)
        elif running:
            _rk4(lanes, steps, h, system)


@_compiled
def _sort_by_trajectory(log: Floats, free_row: Integers, state: Floats, energy: Floats) -> None:
    for row in range(len(state)):
        trajectory = int(log[row, MODES + 1])
        place = free_row[trajectory]
        free_row[trajectory] += 1
        energy[place] = log[row, MODES]
        for mode in range(MODES):
            state[place, mode] = log[row, mode]


def integrate(
    initial: Floats,
    *,
    reynolds: float,
    damping: Floats,
    quadratic: Floats,
    fifth_order: bool,
    every: float,
    steps: int,
    snapshots: int,
    threshold: float,
) -> tuple[Floats, Floats, Integers]:
    """Take `steps` steps between snapshots until the energy falls to the threshold.

    Returns:
        The states and energies, one trajectory after another, and the trajectories' lengths. A
        trajectory that blows up ends with an energy of NaN.
    """
    system = (
        float(damping[0] / reynolds),
        tuple((damping / reynolds).tolist()),
        tuple(float(quadratic[i - 1, j - 1, k - 1]) for i, j, k in TERMS),
    )
    # The log fills from its start, so the part left over by early endings costs no memory.
    log = np.empty((len(initial) * snapshots, MODES + 2))
    length = np.zeros(len(initial), dtype=np.int64)
    initial = np.array(initial, dtype=np.float64, order="C")
    _run(fifth_order, steps, every / steps, system, threshold, snapshots, initial, log, length)
    state, energy = np.empty((length.sum(), MODES)), np.empty(length.sum())
    _sort_by_trajectory(log, offsets(length), state, energy)
    return state, energy, length
