import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import relam
import toys
from relam import RelamError
from relam.core.registry import registry
from relam.engine.views import View
from relam_plugins.nmm import NineModeModel

FLOW = NineModeModel().describe()


def test_a_saved_model_predicts_as_before_and_never_met_a_test_group(samples):
    fitted = relam.load_model(relam.train(toys.Linear(), samples))
    relam.train("linear", samples, output="model.zarr")
    restored = relam.load_model("model.zarr")
    features = samples["features"]
    np.testing.assert_array_equal(restored.log_odds(features), fitted.log_odds(features))
    np.testing.assert_array_equal(
        restored.log_odds(features.values[:, 0]), fitted.log_odds(features)
    )
    np.testing.assert_allclose(restored.log_odds(features.T), fitted.log_odds(features))
    assert not set(restored.fitted.note["groups"]) & set(samples["group"][samples["test"]].values)


def test_a_store_names_no_code_so_its_plugin_must_be_loaded(samples):
    model = relam.train("linear", samples)
    del registry().plugins["linear"]
    with pytest.raises(RelamError, match="plugin 'linear', which is not loaded"):
        relam.evaluate(model, samples)


@pytest.mark.parametrize("step", [relam.evaluate, relam.explain])
def test_other_features_are_refused(step, model, samples):
    others = [
        relam.sample("countdown", horizon=5, n=100, settings={"transient": 0}),
        relam.sample("nmm", horizon=250, n=100, settings={"snapshots": 2}),
        samples.isel(mode=slice(None, None, -1)),
        samples.isel(mode=slice(3)),
    ]
    for other in others:
        with pytest.raises(RelamError, match=r"expects the features a1, .*a9 at the lags 0|mode"):
            step(model, other)


def test_samples_whose_modes_were_edited_are_not_trained_on(samples):
    with pytest.raises(RelamError, match="mode.*--features"):
        relam.train("linear", samples.isel(mode=[2, 0]))


def test_one_class_only_is_refused(model, samples):
    lopsided = samples.isel(sample=samples["label"].values == 1)
    with pytest.raises(RelamError, match="training split holds only the class 1"):
        relam.train("xgboost", lopsided)
    with pytest.raises(RelamError, match="test split holds only the class 1"):
        relam.evaluate(model, lopsided)
    with pytest.raises(RelamError, match="test split holds no samples"):
        relam.evaluate(model, samples.isel(sample=~samples["test"].values))


def test_a_model_of_some_modes_ignores_the_others(samples):
    model = relam.train("xgboost", samples, features=["a5", "a1"], settings={"trees": 5})
    shap = relam.explain(model, samples, interactions=True)
    used = shap["mode"].values[(shap["shap"] != 0).any(["sample", "lag"]).values]
    assert used.tolist() == ["a1", "a5"]
    np.testing.assert_allclose(
        shap["interactions"].sum("other_feature"), shap["shap"][:, 0], atol=1e-6
    )
    with pytest.raises(RelamError, match="Unknown feature 'a10'"):
        relam.train("linear", samples, features=["a10"])


@given(
    arrays(float, (6, 2, 9), elements=st.floats(0.01, 1) | st.floats(-1, -0.01)),
    st.none() | st.sets(st.integers(0, 8), min_size=1).map(lambda modes: tuple(sorted(modes))),
)
def test_folding_maps_all_symmetric_copies_to_one_of_them(features, modes):
    view = View(modes=modes).folded_by(FLOW, features)
    group = [np.array(a) * b for a, b in itertools.product(*[[1, s] for s in FLOW.symmetries])]
    folded = view.apply(features)
    for signs in group:
        np.testing.assert_array_equal(view.apply(features * signs), folded)
    copies = np.array([View(modes=modes).apply(features * signs) for signs in group])
    assert (copies == folded).all(axis=(2, 3)).any(axis=0).all()


def test_any_classifier_can_use_the_flows_symmetries(samples):
    plain, symmetric = (relam.train("linear", samples, symmetries=s) for s in (False, True))
    features, mirrored = samples["features"].values, samples["features"].values * FLOW.symmetries[0]
    loaded = relam.load_model(symmetric)
    np.testing.assert_array_equal(loaded.log_odds(mirrored), loaded.log_odds(features))
    assert relam.evaluate(symmetric, samples)["auc"] > relam.evaluate(plain, samples)["auc"]
    with pytest.raises(RelamError, match="declares no symmetries"):
        relam.train(
            "linear", relam.sample("wave", horizon=5, n=20, event="sine > 0"), symmetries=True
        )


def test_a_search_finds_the_best_setting_for_a_fifth_of_the_samples_fitted():
    samples = relam.sample(
        "countdown", horizon=20, n=24_000, using="window", settings={"transient": 0}, duration=100
    )
    model = relam.train("linear", samples, search=100, output="model.zarr")
    assert model["search_samples"].sum() <= 100 / 5 * model["training_samples"]
    assert (model["search_samples"] == model["search_samples"].min()).sum() == 100
    assert set(model["search_unused"].values) == set(range(1, 10))
    last_round = model.isel(trial=(model["search_samples"] == model["search_samples"].max()).values)
    winner = last_round["search_bias"].values[last_round["search_accuracy"].values.argmax()]
    assert model.attrs["settings"]["bias"] == winner
    untuned = relam.evaluate(relam.train("linear", samples), samples)["accuracy"]
    assert relam.evaluate("model.zarr", samples)["accuracy"] >= untuned


def test_a_search_is_blind_to_the_test_split_and_keeps_given_settings(samples):
    scrambled = samples.assign(label=samples["label"].where(~samples["test"], 0))
    options = {"search": 9, "settings": {"unused": 4}}
    first, second = (relam.train("linear", data, **options) for data in (samples, scrambled))
    xr.testing.assert_equal(first, second)
    assert first.attrs["settings"]["unused"] == 4
    with pytest.raises(RelamError, match="no setting to search"):
        relam.train("linear", samples, search=3, settings={"unused": 4, "bias": 0})


def test_subsets_find_the_one_mode_that_matters():
    samples = relam.sample("countdown", horizon=10, n=2000, settings={"transient": 0})
    options = {"settings": {"trees": 10}}
    model = relam.train("xgboost", samples, **options)
    ranking = relam.explain(model, samples, split="validation")
    result = relam.subsets("xgboost", samples, size=2, ranking=ranking, workers=3, **options)
    serial = relam.subsets("xgboost", samples, size=2, ranking=ranking, workers=1, **options)
    xr.testing.assert_identical(result, serial)
    assert result["family"].values.tolist() == ["all"] * 3 + ["top"] * 3 + ["bottom"] * 3
    knows_left = result["member"].sel(mode="left").values
    assert knows_left.tolist() == [True, True, False, True, True, True, False, False, True]
    assert (result["accuracy"][knows_left] > 0.99).all()
    assert (result["accuracy"][~knows_left] < 0.65).all()
    assert result["accuracy"][-1] == relam.evaluate(model, samples)["accuracy"]
    with pytest.raises(RelamError, match="--split validation"):
        relam.subsets("xgboost", samples, ranking=relam.explain(model, samples))
    with pytest.raises(RelamError, match="3 modes have 0 subsets of 4"):
        relam.subsets("xgboost", samples, size=4)
    with pytest.raises(RelamError, match="--size or --ranking"):
        relam.subsets("xgboost", samples)


def test_samples_split_in_another_way_are_no_test():
    whole, blocks = (
        relam.sample("countdown", horizon=5, n=200, block=block, settings={"transient": 0})
        for block in (None, 30)
    )
    with pytest.raises(RelamError, match="not unseen"):
        relam.evaluate(relam.train("linear", whole), blocks)


def test_scoring_another_task_is_allowed_and_said(model):
    with pytest.warns(
        relam.RelamWarning, match="trained for .* horizon 250 .*, not .* horizon 100"
    ):
        scores = relam.evaluate(model, relam.sample("nmm", horizon=100, n=200))
    assert scores.attrs["horizon"] == 100
    assert "horizon 250" in scores.attrs["trained_for"]


def test_a_new_version_of_the_plugin_makes_scores_stale(samples, monkeypatch):
    model = relam.train("linear", samples)
    before = relam.evaluate.plan(model, samples).fingerprint
    monkeypatch.setattr(toys.Linear, "version", "2")
    assert relam.evaluate.plan(model, samples).fingerprint != before


def test_an_interrupted_search_resumes_and_keeps_an_objects_settings(samples):
    fits = []

    class Fragile(toys.Linear):
        def fit(self, *arguments):
            fits.append(self.unused)
            if len(fits) == 6:
                raise KeyboardInterrupt
            return super().fit(*arguments)

    with pytest.raises(KeyboardInterrupt):
        relam.train(Fragile(unused=77), samples, search=9, output="a.zarr")
    resumed = relam.train(Fragile(unused=77), samples, search=9, output="a.zarr")
    assert fits == [77] * (resumed.sizes["trial"] + 2)
    xr.testing.assert_equal(resumed, relam.train(toys.Linear(unused=77), samples, search=9))
