"""A flow source in one file. Use it with `--plugin examples/logistic.py`."""

import attrs
import numpy as np
import xarray as xr

import relam


@attrs.frozen(kw_only=True)
class Logistic(relam.FlowSource):
    """The map x -> growth x (1 - x), whose chaos is transient once growth exceeds 4."""

    growth: relam.Positive = relam.setting(4.0001, "The map's parameter")

    def describe(self) -> relam.Flow:
        escape = relam.Event("x", "<", 0.0, final=True)
        return relam.Flow(title="Logistic map", axes={"mode": ("x",)}, event=escape)

    def initial_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, 1))

    def simulate(self, initial: np.ndarray, *, every: float, snapshots: int) -> xr.Dataset:
        if every != 1:
            raise relam.RelamError("The map is recorded at every step: leave out --every.")
        states = [initial]
        for _ in range(snapshots - 1):
            x = states[-1]
            # An escaped orbit is held, or it would overflow and count as diverged.
            states.append(np.where(x < 0, x, self.growth * x * (1 - x)))
        state = np.concatenate(np.stack(states, axis=1))
        length = np.full(len(initial), snapshots)
        return xr.Dataset(
            {"state": (("snapshot", "mode"), state), "length": ("trajectory", length)}
        )
