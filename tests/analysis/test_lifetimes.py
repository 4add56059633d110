import numpy as np
import pytest
import xarray as xr
from scipy import stats

from relam import RelamError
from relam.analysis.lifetimes import survival_analysis, tail_verdict


def ensemble(lives, every=1.0, duration=np.inf):
    seen = np.ceil(lives / every) * every
    variables = {"lifetime": np.minimum(seen, duration), "outcome": (seen <= duration).astype(int)}
    return xr.Dataset({k: ("trajectory", v) for k, v in variables.items()}, attrs={"every": every})


@pytest.mark.parametrize(("every", "duration"), [(1, np.inf), (1, 60), (50, 300), (200, 200)])
def test_neither_censoring_nor_coarse_snapshots_bias_the_decay_time(every, duration):
    lives = np.random.default_rng(0).exponential(100, 100_000)
    result = survival_analysis(ensemble(lives, every, duration), after=0)
    assert result["mean_lifetime"] == pytest.approx(100, rel=0.015)
    assert result["events"] + result["censored"] == len(lives)


@pytest.mark.parametrize("after", [50, None])
def test_the_interval_covers_the_truth_as_often_as_it_claims(after):
    rng = np.random.default_rng(1)
    runs = [ensemble(50 + rng.exponential(100, 300), 5, 300) for _ in range(200)]
    results = [survival_analysis(run, after=after) for run in runs]
    assert 0.91 <= np.mean([r["interval"][0] < 100 < r["interval"][1] for r in results]) <= 0.99
    assert np.mean([r["p_value"] < 0.05 for r in results]) < 0.1


def test_the_default_leaves_out_a_slow_start():
    rng = np.random.default_rng(2)
    data = ensemble(rng.uniform(20, 60, 20_000) + rng.exponential(100, 20_000))
    assert survival_analysis(data)["mean_lifetime"] == pytest.approx(100, rel=0.03)
    whole = survival_analysis(data, after=0)
    assert whole["mean_lifetime"] > 130
    assert "is not exponential" in tail_verdict(whole)
    assert whole["cutoff_lifetime"][0] == whole["mean_lifetime"]


def test_a_tail_that_is_never_exponential_is_called_so():
    lives = 100 * np.random.default_rng(3).weibull(2, 20_000)
    assert "is not exponential" in tail_verdict(survival_analysis(ensemble(lives)))
    assert "Too few events" in tail_verdict(survival_analysis(ensemble(lives[:9])))


def test_the_survival_curve_is_scipys_kaplan_meier():
    rng = np.random.default_rng(4)
    data = ensemble(rng.exponential(30, 200), 2, 2 * rng.integers(1, 50, 200))
    censored = stats.CensoredData.right_censored(data["lifetime"], data["outcome"] == 0)
    result = survival_analysis(data)
    np.testing.assert_allclose(result["survival"], stats.ecdf(censored).sf.evaluate(result["time"]))


@pytest.mark.parametrize(
    ("data", "after", "message"),
    [
        (ensemble(np.full(5, 99.0), duration=50), None, "None of the 5 trajectories"),
        (ensemble(np.full(5, 9.0)).assign(outcome=("trajectory", [2] * 5)), None, "5 diverged"),
        (ensemble(np.arange(1.0, 9)), 1e300, "the last did at 8"),
        (ensemble(np.ones(5), every=100), None, "shorter --every"),
    ],
)
def test_an_ensemble_without_a_decay_time_says_why(data, after, message):
    with pytest.raises(RelamError, match=message):
        survival_analysis(data, after=after)
