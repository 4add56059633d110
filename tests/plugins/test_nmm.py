import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.integrate import RK45, solve_ivp

import relam
from relam import RelamError
from relam_plugins.nmm import NineModeModel, galerkin

START = np.array([0.2, -0.1, 0.05, 0.15, -0.2, 0.1, -0.05, 0.08, -0.12])
boxes = st.tuples(st.floats(2, 30), st.floats(2, 30))
states = arrays(float, 9, elements=st.floats(-0.3, 0.3))


def slope(reynolds=250, lx=4 * math.pi, lz=2 * math.pi):
    """The equations with every coefficient, where the kernel lists only the distinct ones."""
    damping, quadratic = galerkin.coefficients(lx, lz)
    forcing = np.eye(9)[0] * math.pi**2 / 4
    return lambda _, a: (forcing - damping * a) / reynolds + quadratic @ a @ a


def final_state(initial, duration, **chosen):
    result = relam.simulate(
        "nmm", initial=initial, duration=duration, every=duration, settings=chosen
    )
    return result["state"].values[-1]


def exact(initial, duration, **flow):
    return solve_ivp(slope(**flow), (0, duration), initial, "DOP853", rtol=1e-13, atol=1e-14).y[
        :, -1
    ]


@settings(max_examples=10)
@given(boxes)
def test_coefficients_are_the_closed_forms_of_moehlis_et_al(box):
    alpha, beta, gamma = 2 * math.pi / box[0], math.pi / 2, 2 * math.pi / box[1]
    damping, quadratic = galerkin.coefficients(*box)
    a2, b2, g2 = alpha**2, beta**2, gamma**2
    rates = [b2, 4 * b2 / 3 + g2, b2 + g2, a2 + 4 * b2 / 3, a2 + b2, a2 + 4 * b2 / 3 + g2]
    np.testing.assert_allclose(damping, [*rates, a2 + b2 + g2, a2 + b2 + g2, 9 * b2])
    assert quadratic[0, 1, 2] == pytest.approx(
        math.sqrt(1.5) * beta * gamma / math.hypot(beta, gamma)
    )
    assert quadratic[0, 5, 7] == pytest.approx(-math.sqrt(1.5 * b2 * g2 / (a2 + b2 + g2)))
    assert quadratic[4, 0, 3] == pytest.approx(alpha / math.sqrt(6))


@settings(max_examples=10)
@given(boxes, states)
def test_advection_conserves_energy_and_respects_the_symmetries(box, state):
    assert state @ (galerkin.coefficients(*box)[1] @ state @ state) == pytest.approx(0, abs=1e-13)
    rate = slope(250, *box)
    for signs in NineModeModel().describe().symmetries:
        np.testing.assert_allclose(rate(0, state * signs), rate(0, state) * signs, atol=1e-13)


@settings(max_examples=10)
@given(boxes, states, st.floats(50, 1000))
def test_the_kernel_solves_the_full_equations_in_any_box(box, state, reynolds):
    flow = {"reynolds": reynolds, "lx": box[0], "lz": box[1]}
    ours = final_state(state, 5, dt=0.01, **flow)
    np.testing.assert_allclose(ours, exact(state, 5, **flow), atol=1e-9)


@pytest.mark.parametrize("method", ["rk4", "dopri5"])
def test_the_reference_state_and_fixed_points(method):
    at_50 = [0.40098911, -0.02699562, -0.01252033, 0.07521359, 0.02774677]
    at_50 += [0.06450312, -0.01832384, 0.01030624, 0.00448668]
    np.testing.assert_allclose(final_state(START, 50, method=method), at_50, atol=1e-7)
    steady = [0.192379, 0.048173, 0.034547, 0.016820, 0.035660]
    steady += [0.106357, -0.179527, 0.063145, -0.089736]
    np.testing.assert_allclose(
        final_state(steady, 5, reynolds=400, method=method), steady, atol=3e-6
    )


@pytest.mark.parametrize(("method", "order"), [("rk4", 4), ("dopri5", 5)])
def test_the_order_of_convergence(method, order):
    truth = exact(START, 20)
    coarse, fine = (
        np.linalg.norm(final_state(START, 20, method=method, dt=dt) - truth) for dt in (0.25, 0.125)
    )
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.35)


def test_dopri5_takes_scipys_step():
    stepper = RK45(slope(), 0, START, 1, first_step=1, atol=1e9)
    stepper.step()
    np.testing.assert_allclose(final_state(START, 1, method="dopri5", dt=1), stepper.y, atol=1e-15)


def test_the_step_shortens_to_divide_the_time_between_snapshots():
    np.testing.assert_array_equal(final_state(START, 0.6), final_state(START, 0.6, dt=0.2))


def test_a_trajectory_does_not_depend_on_its_lane_or_neighbours(trajectories):
    for position in (0, 17, 299):
        one = relam.select_trajectories(trajectories, [position])
        alone = relam.simulate("nmm", initial=one, every=5)
        np.testing.assert_array_equal(alone["state"], one["state"])


def test_a_trajectory_stops_at_the_first_laminar_snapshot(trajectories):
    state = trajectories["state"].values
    energy = ((state - np.eye(9)[0]) ** 2).sum(axis=1)
    np.testing.assert_allclose(trajectories["energy"], energy)
    np.testing.assert_allclose(trajectories["k"], (state**2).sum(axis=1) / 2)
    last = trajectories["length"].values.cumsum() - 1
    collapsed = trajectories["outcome"].values == 1
    assert np.flatnonzero(energy <= 5e-3).tolist() == last[collapsed].tolist()
    assert (trajectories["lifetime"][~collapsed] == 4000).all()
    assert relam.simulate("nmm", initial=np.eye(9)[0])["lifetime"].item() == 0


def test_the_decay_time_at_re_250():
    result = relam.lifetimes(relam.simulate("nmm", n=30_000, every=100), after=500)
    assert result["mean_lifetime"] == pytest.approx(1260, rel=0.03)


def test_both_papers_initial_states():
    rng = np.random.default_rng(0)
    lellep, fox = (NineModeModel(start=s).initial_states(2000, rng) for s in ("lellep", "fox"))
    np.testing.assert_allclose([lellep.min(axis=0), -lellep.max(axis=0)], -0.25, atol=0.005)
    assert (np.delete(fox, 3, axis=1) == [1, 0.07066, -0.07076, 0, 0, 0, 0, 0]).all()
    np.testing.assert_allclose([fox[:, 3].min(), fox[:, 3].max()], [-0.1, 0.1], atol=0.002)


@pytest.mark.parametrize(
    "flow", [{"reynolds": 0.5}, {"lx": 0.2, "lz": 0.1}, {"lx": 0.3, "reynolds": 1e5}]
)
def test_the_default_step_is_stable_far_from_the_papers_case(flow):
    assert 2 not in relam.simulate("nmm", n=32, duration=50, settings=flow)["outcome"]


def test_too_long_a_step_is_recorded_as_divergence_while_still_finite():
    result = relam.simulate("nmm", n=50, duration=200, every=20, settings={"dt": 20})
    assert (result["outcome"] == 2).sum() > 25
    assert np.abs(result["state"]).max() < 20


def test_velocity_fields_carry_the_amplitudes_energy_and_are_divergence_free():
    model = NineModeModel(lx=5, lz=3)
    u = model.velocity(START, nx=8, ny=2001, nz=8)
    mean_square = (u**2).sum("component").mean(["x", "z"]).integrate("y") / 2
    assert mean_square == pytest.approx(START @ START, rel=1e-6)

    def derivative(values, axis, length):
        wavenumbers = 2j * np.pi * np.fft.fftfreq(8, length / 8)
        shape = [8 if each == axis else 1 for each in range(3)]
        return np.fft.ifft(
            wavenumbers.reshape(shape) * np.fft.fft(values, axis=axis), axis=axis
        ).real

    shear = u[1].differentiate("y", edge_order=2).values
    assert (
        np.abs(derivative(u[0].values, 0, 5) + shear + derivative(u[2].values, 2, 3)).max() < 1e-5
    )
    assert np.abs(u.sel(component="v", y=[-1, 1])).max() < 1e-15


def test_labels_and_the_basis_travel_with_the_data(trajectories, explanation):
    assert explanation["meaning"].sel(mode="a3") == "streamwise vortex"
    state = trajectories["state"][7]
    expected = NineModeModel().velocity(state, nx=8, ny=21, nz=8)
    np.testing.assert_allclose(state @ explanation["basis"], expected)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [({"reynolds": -5}, "reynolds of nmm must be a number above 0"), ({"dt": 1e-12}, "steps")],
)
def test_impossible_settings_are_refused(chosen, message):
    with pytest.raises(RelamError, match=message):
        relam.simulate("nmm", n=1, settings=chosen)
