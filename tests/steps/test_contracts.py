"""The slips of a first-time plugin author, each of which must get a message."""

import dataclasses

import attrs
import numpy as np
import pytest
import xarray as xr

import relam
import toys
from relam import RelamError


def interleaved(runs):
    states = runs["state"].values.reshape(runs.sizes["trajectory"], -1, 2)
    return runs.assign(state=(runs["state"].dims, np.concatenate(states.swapaxes(0, 1))))


@pytest.mark.parametrize(
    ("method", "slip", "message"),
    [
        ("initial_states", np.transpose, r"must return the shape \(64, 2\)"),
        ("simulate", lambda runs: runs["state"].values, r"Dataset with state\(snapshot, mode\)"),
        ("simulate", lambda runs: runs.drop_vars("length"), r"length\(trajectory\)"),
        ("simulate", lambda runs: runs.assign(length=runs["length"] - 1), "as they add up to"),
        ("simulate", interleaved, "one whole trajectory after another"),
        ("describe", lambda flow: attrs.evolve(flow, event="sine > 0"), r"relam\.Event\.parse"),
        ("describe", lambda flow: attrs.evolve(flow, meanings=("one",)), "must have as many"),
    ],
)
def test_a_faulty_source(method, slip, message):
    right = getattr(toys.Wave, method)
    faulty = type("Faulty", (toys.Wave,), {method: lambda *a, **k: slip(right(*a, **k))})
    with pytest.raises(RelamError, match=message):
        relam.simulate(faulty(), n=3, duration=5)


@pytest.mark.parametrize(
    ("owner", "method", "slip", "message"),
    [
        (
            toys.Linear,
            "fit",
            lambda fitted: fitted.weights,
            r"must return a relam\.FittedClassifier",
        ),
        (toys.Linear, "restore", lambda m: toys.Plane(2 * m.weights, m.note), "does not rebuild"),
        (toys.Plane, "log_odds", lambda output: output[:, None], r"in the shape \(256,\)"),
        (toys.Plane, "log_odds", lambda output: output * np.nan, "finite"),
        (toys.Plane, "log_odds", lambda output: 1 / (1 + np.exp(-output)), "a probability"),
        (toys.Plane, "parameters", lambda p: p | {"nested": [np.ones(2)]}, "parameter 'nested'"),
    ],
)
def test_a_faulty_classifier(samples, monkeypatch, owner, method, slip, message):
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: slip(right(*arguments)))
    with pytest.raises(RelamError, match=message):
        relam.train("linear", samples)


def test_settings_that_fingerprints_would_miss_are_refused():
    @dataclasses.dataclass(frozen=True)
    class Data(toys.Wave):
        speed: float = 1.0

    class Bare(toys.Wave):
        speed: float = relam.setting(1.0, "Forgets the decorator")

    class Own(toys.Wave):
        def __init__(self):
            vars(self)["speed"] = 1.0

    for plugin in (Data(), Bare(), Own()):
        with pytest.raises(RelamError, match=r"speed is not a setting.*attrs\.frozen"):
            relam.simulate(plugin, n=1)


def test_an_exported_copy_is_not_taken_for_a_store(samples):
    exported = xr.load_dataset(relam.export(samples, "a.nc"), engine="h5netcdf")
    with pytest.raises(RelamError, match="exported copy"):
        relam.train("linear", exported)
