import numpy as np
import pytest
import xarray as xr

import relam
from relam import RelamError
from relam.core.splits import Split, split_of


@pytest.fixture(scope="module")
def watcher():
    options = {"using": "window", "every": 5, "settings": {"snapshots": 2, "spacing": 10}}
    samples = relam.sample("nmm", horizon=300, n=20_000, **options)
    return relam.train("xgboost", samples, settings={"trees": 60, "depth": 5}, workers=1)


@pytest.fixture(scope="module")
def predictions(watcher):
    return relam.monitor(watcher, "nmm", n=600, every=5)


def test_probabilities_match_the_true_rate_although_training_was_balanced(predictions):
    labelled = predictions["scored"].values & (predictions["label"].values >= 0)
    rate = predictions["label"].values[labelled].mean()
    assert rate < 0.3
    assert predictions["probability"].values[labelled].mean() == pytest.approx(rate, rel=0.08)
    scores = relam.score_alarms(predictions)
    gap = abs(scores["forecast"] - scores["observed"]).weighted(scores["moments"]).mean()
    assert gap < 0.03


def test_each_alarm_comes_with_shap_values_that_add_up(watcher, predictions):
    output = relam.load_model(watcher).log_odds(predictions["alarm_features"].values)
    assert len(output) > 100
    assert np.ptp(output - predictions["alarm_shap"].sum(["lag", "mode"]).values) < 1e-4


def test_one_state_at_a_time_gives_what_the_ensemble_run_gives(watcher):
    stored = relam.simulate("nmm", n=6, every=5, seed=8)
    batch, monitor = relam.monitor(watcher, stored), relam.Monitor(watcher)
    readings = []
    for state, time in zip(stored["state"].values, stored["time"].values, strict=True):
        if time == 0:
            monitor.reset()
        readings.append(monitor.update(state, time))
    watched = batch["scored"].values
    probability = np.array([reading.probability for reading in readings])
    np.testing.assert_array_equal(probability[watched], batch["probability"][watched])
    assert np.isnan(probability[stored["time"].values < 10]).all()
    raised = [reading for reading, w in zip(readings, watched, strict=True) if w and reading.raised]
    assert [reading.time for reading in raised] == batch["alarm_time"].values.tolist()
    np.testing.assert_allclose([reading.shap for reading in raised], batch["alarm_shap"], atol=1e-6)


def test_trajectories_that_were_trained_on_are_not_scored(watcher, trajectories, predictions):
    result = relam.monitor(watcher, trajectories)
    owner = np.repeat(result["trajectory"].values, result["length"].values)
    assert set(split_of(owner[result["scored"].values])) == {Split.TEST}
    assert np.isfinite(result["probability"][split_of(owner) == Split.TRAINING]).any()
    again = relam.monitor(watcher, "nmm", initial=trajectories)
    xr.testing.assert_equal(again["scored"], result["scored"])
    assert not np.isin(predictions["energy"].values, trajectories["energy"].values).any()


def test_a_running_source_takes_the_models_flow_settings_and_event():
    options = {"settings": {"reynolds": 400}, "event": "k > 0.1", "every": 5}
    samples = relam.sample("nmm", horizon=50, n=400, using="window", **options)
    model = relam.train("lightgbm", samples, settings={"trees": 5})
    result = relam.monitor(model, "nmm", n=20, every=5, output="a.zarr")
    assert result.attrs["source"]["settings"]["reynolds"] == 400
    assert result.sizes["event"] > 20
    options = {"using": "backgroundshap", "settings": {"background": 2, "reynolds": 300}}
    with pytest.warns(relam.RelamWarning, match="trained on another flow"):
        other = relam.monitor.plan(model, "nmm", **options).attributes
    assert (other["settings"]["background"], other["every"]) == (2, 5)
    assert other["source"]["settings"]["reynolds"] == 300
    assert np.isnan(result["probability"].values[result["k"].values > 0.1]).all()
    again = relam.simulate(
        "nmm", initial=result["initial_state"][:1], every=5, settings={"reynolds": 400}
    )
    monitor = relam.Monitor(model)
    readings = map(monitor.update, again["state"].values, again["time"].values)
    own = result["alarm_time"].values[result["alarm_trajectory"].values == 0]
    assert [reading.time for reading in readings if reading.raised] == own.tolist()
    assert relam.score_alarms("a.zarr", threshold=0.5)["events"] > 20
    xr.testing.assert_equal(result, relam.monitor(model, "nmm", n=20, every=5, workers=1))


def test_an_ensemble_without_alarms_or_events_is_still_summarised(watcher):
    result = relam.monitor(watcher, "nmm", n=2, duration=320, every=5, threshold=1, output="a.zarr")
    facts = relam.info("a.zarr")
    assert (facts["alarms"], facts["precision"]) == (0, None)
    assert relam.report(result).exists()


def test_a_monitor_refuses_what_it_cannot_use(watcher):
    monitor, state = relam.Monitor(watcher), np.zeros(9)
    with pytest.raises(RelamError, match="no prediction to explain yet"):
        _ = monitor.update(state, 0).shap
    with pytest.raises(RelamError, match=r"Call reset\(\)"):
        monitor.update(state, 0)
    with pytest.raises(RelamError, match=r"shape \(9,\)"):
        monitor.update(state[:3], 1)
    with pytest.raises(RelamError, match="diverged"):
        monitor.update(state + np.nan, 1)
    monitor.update(state, 7)
    with pytest.raises(RelamError, match="step that divides 10"):
        monitor.update(state, 14)
    with pytest.raises(RelamError, match="expects the features a1"):
        relam.monitor(watcher, "countdown")


def test_a_transition_model_is_not_scored_as_an_alarm(model):
    facts = relam.info(relam.monitor(model, "nmm", n=5))
    assert "window sampler" in facts["note"]
    assert "precision" not in facts
