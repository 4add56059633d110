"""`nmm` against its peers: CPU time per trajectory and time unit, in float64 at dt = 0.25."""

import math
import os
import time
from functools import partial

import numpy as np
import pytest
from scipy.integrate import ode

from relam_plugins.nmm import NineModeModel, galerkin

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)

REYNOLDS, STEP, DURATION = 250, 0.25, 200
DAMPING, QUADRATIC = galerkin.coefficients(4 * math.pi, 2 * math.pi)
STARTS = np.random.default_rng(0).uniform(-0.25, 0.25, (4096, 9))
TERMS = [
    [(float(q), j, k) for (j, k), q in np.ndenumerate(matrix) if abs(q) > 1e-12]
    for matrix in QUADRATIC
]
RATES = (DAMPING / REYNOLDS).tolist()


def slope(a):
    """The nine right-hand sides term by term, as one would write them out."""
    slopes = [sum(q * a[j] * a[k] for q, j, k in TERMS[i]) - RATES[i] * a[i] for i in range(9)]
    return [slopes[0] + RATES[0], *slopes[1:]]


def cost(run, starts):
    """Return the best nanoseconds of five runs, and the final states."""
    times = []
    for _ in range(5):
        start = time.process_time()
        final = run(starts)
        times.append(time.process_time() - start)
    return 1e9 * min(times) / (len(starts) * DURATION), final


def with_relam(method, every):
    model = NineModeModel(reynolds=REYNOLDS, dt=STEP, method=method, threshold=0)
    snapshots = DURATION // every + 1

    def final(batch):
        states = model.simulate(batch, every=every, snapshots=snapshots)["state"].values
        return states[snapshots - 1 :: snapshots].copy()

    return in_batches(final, model.batch_size)


def in_batches(final, size):
    return lambda starts: np.concatenate(list(map(final, np.split(starts, len(starts) // size))))


@partial(jax.jit, static_argnames="every")
def jax_rk4(starts, every):
    def rate(a):
        return jnp.stack(slope(a))

    def step(_, a):
        k1 = rate(a)
        k2 = rate(a + STEP / 2 * k1)
        k3 = rate(a + STEP / 2 * k2)
        k4 = rate(a + STEP * k3)
        return a + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def snapshot(a, _):
        a = jax.lax.fori_loop(0, round(every / STEP), step, a)
        return a, a

    return jax.lax.scan(snapshot, starts.T, length=DURATION // every)[1]


def with_jax(batch, every):
    return in_batches(lambda starts: np.asarray(jax_rk4(starts, every))[-1].T.copy(), batch)


def with_scipy(starts):
    """The paper's loop: SciPy's Dormand-Prince, held to one fixed step a call."""
    finals = []
    for start in starts:
        solver = ode(lambda _, a: slope(a.tolist()))
        solver.set_integrator("dopri5", first_step=STEP, max_step=STEP, atol=1e6)
        solver.set_initial_value(start)
        for count in range(1, round(DURATION / STEP) + 1):
            solver.integrate(count * STEP)
        finals.append(solver.y)
    return np.array(finals)


@pytest.mark.parametrize(
    ("peer", "method", "every", "target"),
    [
        ("JAX", "rk4", DURATION, 5),
        # Storing 80 bytes for each time unit is memory traffic, which no kernel speeds up.
        ("JAX", "rk4", 1, 2),
        ("SciPy", "rk4", 1, 800),
        ("SciPy", "dopri5", 1, 800),
    ],
)
def test_speed(peer, method, every, target):
    ours, our_states = cost(with_relam(method, every), STARTS)
    if peer == "JAX":
        runs = [cost(with_jax(batch, every), STARTS) for batch in (64, 256, 1024, 4096)]
        theirs, their_states = min(runs, key=lambda run: run[0])
    else:
        theirs, their_states = cost(with_scipy, STARTS[:16])
    figures = f"{ours:.1f} ns, {peer} {theirs:,.0f} ns: {theirs / ours:,.1f} times"
    print(f"\nnmm {method}, a snapshot every {every}: {figures}")
    assert np.median(np.abs(our_states[: len(their_states)] - their_states)) < 1e-4
    assert theirs / ours >= target
