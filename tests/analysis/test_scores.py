import attrs
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import relam
from relam.analysis.calibration import calibrate
from relam.analysis.scores import best_threshold, share_interval


def table(features, labels, symmetries=()):
    names = tuple(f"x{index}" for index in range(features.shape[1]))
    flow = relam.Flow(title="", axes={"mode": names}, symmetries=symmetries)
    variables = {
        "features": (("sample", "lag", "mode"), features[:, None]),
        "label": ("sample", labels),
    }
    return xr.Dataset(variables, coords={"lag": [0.0]}, attrs={"flow": attrs.asdict(flow)})


@given(arrays(int, (14, 3), elements=st.integers(-3, 3)), arrays(bool, 14))
def test_the_baseline_is_as_good_as_an_exhaustive_search(features, labels):
    samples = table(features.astype(float), labels.astype(int))
    shares = [((column > cut) == labels).mean() for column in features.T for cut in range(-4, 4)]
    best = max(*shares, *(1 - share for share in shares))
    assert (best_threshold(samples).predict(samples) == labels).mean() == pytest.approx(best)


def test_the_baseline_may_use_a_magnitude_where_the_sign_means_nothing():
    features = np.linspace(-1, 1, 40)[:, None]
    labels = (np.abs(features[:, 0]) < 0.5).astype(int)
    assert str(best_threshold(table(features, labels, ((-1,),)))).startswith("|x0| <= 0.5")


def test_independent_samples_get_wilsons_interval():
    hits = np.arange(5000) % 7 > 0
    expected = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    np.testing.assert_allclose(share_interval(hits, np.arange(5000)), expected, atol=1e-5)


def test_the_interval_keeps_its_coverage_when_samples_come_in_groups():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), 25)
    draws = (rng.random(1000) < rng.beta(0.8, 0.2, 40)[group] for _ in range(400))
    intervals = np.array([share_interval(hits, group) for hits in draws])
    assert 0.92 <= np.mean((intervals[:, 0] < 0.8) & (intervals[:, 1] > 0.8)) <= 0.99


def test_scores_are_those_of_the_test_samples(model, samples):
    test = samples.isel(sample=samples["test"].values)
    label, output = test["label"].values == 1, relam.load_model(model).log_odds(test["features"])
    scores = relam.evaluate(model, samples)
    assert scores["accuracy"] == ((output > 0) == label).mean()
    assert scores["confusion"].sel(actual=1, predicted=0) == (label & (output <= 0)).sum()
    assert scores["events"] == label.sum()
    wins = stats.mannwhitneyu(output[label], output[~label]).statistic
    assert scores["auc"] == pytest.approx(wins / (label.sum() * (~label).sum()))
    assert 0.5 < scores["baseline_accuracy"] < scores["accuracy"]
    assert not scores["trivial"]


def test_many_samples_of_one_event_count_as_one_event():
    stored = relam.simulate("countdown", n=200)
    samples = relam.sample(stored, horizon=20, n=4000, using="window", settings={"transient": 0})
    scores = relam.evaluate(relam.train("linear", samples), samples)
    assert scores["events"] <= 21 < scores["samples"] / 10
    assert scores["trivial"]
    assert scores["baseline_rule"] == "left <= 20.5"


def test_calibration_recovers_bayes_rule_from_an_overconfident_model():
    # Unit Gaussians at -1 and 1 have the log-likelihood ratio 2 x.
    labels = np.arange(40_000) % 2
    x = np.random.default_rng(0).normal(2.0 * labels - 1)
    calibration = calibrate(5 * x + 1, labels, event_rate=0.02)
    at = np.array([0.0, 1, 2, 3])
    odds = 0.02 / 0.98 * np.exp(2 * at)
    np.testing.assert_allclose(calibration.probability(5 * at + 1), odds / (1 + odds), rtol=0.06)
    cuts = np.linspace(0, 4, 401)
    true, false = 0.02 * stats.norm.sf(cuts - 1), 0.98 * stats.norm.sf(cuts + 1)
    best = cuts[(true / (true + false + 0.02 / 16)).argmax()]
    assert calibration.threshold == pytest.approx(calibration.probability(5 * best + 1), abs=0.1)
