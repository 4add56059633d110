"""Read the states that the user wants trajectories to start from."""

from pathlib import Path
from typing import Annotated

import numpy as np
import xarray as xr

from relam.core.arrays import Array, Floats, offsets
from relam.core.errors import RelamError
from relam.core.flow import Flow
from relam.engine.results import as_result

FILE = "may be the path of a file"
Initial = Annotated[str | Path | xr.Dataset | xr.DataArray | Array, FILE]
"""States of shape (trajectory, ...), a .npy file of them, or trajectories or samples."""


def read_initial(initial: Initial, flow: Flow, count: int | None) -> tuple[Floats, str | None]:
    """Return the first `count` states, or all, and the origin of the trajectories that they start.

    Stored trajectories give their first snapshots, and samples their newest.
    """
    states, origin = _read(initial)
    if states.shape == flow.shape:
        states = states[None]
    if states.shape[1:] != flow.shape or not len(states):
        wanted = ", ".join(f"{len(values)} {axis}s" for axis, values in flow.axes.items())
        raise RelamError(
            f"The initial states have the shape {states.shape}, but must be (trajectories, "
            f"{wanted})."
        )
    if states.dtype.kind not in "fiu" or not np.isfinite(states).all():
        raise RelamError("The initial states must all be real, finite numbers.")
    if count is not None and count > len(states):
        raise RelamError(f"There are {len(states)} initial states, too few for -n {count}.")
    return states[:count].astype(np.float64), origin


def _read(initial: Initial) -> tuple[Array, str | None]:
    is_path = isinstance(initial, str | Path)
    try:
        if isinstance(initial, str | Path) and Path(initial).expanduser().is_file():
            with Path(initial).expanduser().open("rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False), None
        if not isinstance(initial, str | Path | xr.Dataset):
            return np.asarray(initial), None
    except ValueError as error:
        what = f"{initial} as a .npy file" if is_path else "the initial states"
        raise RelamError(f"Cannot read {what}: {error}") from None
    stored = as_result(initial, "trajectories", "samples").open()
    if "features" in stored:
        return stored["features"].values[:, -1], None
    return stored["state"][offsets(stored["length"].values)].values, stored.attrs["origin"]
