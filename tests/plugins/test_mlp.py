"""The perceptron, on classes that a curved boundary divides."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import relam
from relam import FitContext
from relam_plugins.mlp import MLP

torch = pytest.importorskip("torch")

SMALL = MLP(layers=3, width=32, epochs=15, batch_size=256)


def samples(count, seed=0):
    """Features in awkward units, the last of them constant."""
    x = np.random.default_rng(seed).normal(size=(count, 2, 2))
    label = x[:, 0, 0] * x[:, 0, 1] + np.sin(2 * x[:, 1, 0]) > 0
    features = x * [[1e-4, 1e3], [1, 0]] + [[0, 0], [100, 0.1]]
    return xr.Dataset(
        {"features": (("sample", "lag", "mode"), features), "label": ("sample", label.astype("i1"))}
    )


def accuracy(model):
    unseen = samples(2000, seed=2)
    return np.mean((model.log_odds(unseen["features"].values) > 0) == unseen["label"].values)


@pytest.fixture(scope="module")
def model():
    return SMALL.fit(samples(3000), samples(300, seed=1), FitContext())


@pytest.fixture
def features():
    return samples(1200, seed=3)["features"].values


def test_learns_the_boundary_whatever_the_units(model):
    assert accuracy(model) > 0.95


def test_the_defaults_suit_few_samples_without_validation():
    assert accuracy(MLP().fit(samples(500), samples(0), FitContext())) > 0.9


def test_a_restored_model_predicts_the_same(model, features):
    assert all(type(value) is np.ndarray for value in model.parameters().values())
    restored = SMALL.restore(model.parameters())
    assert_array_equal(restored.log_odds(features), model.log_odds(features))


def test_the_network_maps_raw_features_to_the_log_odds(model, features):
    logits = model.network()(torch.tensor(features, dtype=torch.float32)).detach().numpy()
    assert_allclose(logits, model.log_odds(features)[:, None], atol=1e-4)


def test_predictions_do_not_depend_on_batches_or_threads(model, features):
    features.flags.writeable = False
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.log_odds, np.split(features[::-1], [0, 1, 8, 600])))
    assert_allclose(np.concatenate(parts)[::-1], model.log_odds(features), atol=1e-4)


def test_one_thread_and_two_give_the_same_weights():
    one, two = (
        MLP(epochs=2).fit(samples(3001), samples(300), FitContext(threads=threads)).parameters()
        for threads in (1, 2)
    )
    np.testing.assert_equal(one, two)


def test_trains_on_a_flow_and_is_explained_from_its_store(tmp_path):
    drawn = relam.sample("nmm", horizon=100, n=600)
    settings = {"layers": 2, "width": 16, "epochs": 30, "batch_size": 64}
    relam.train("mlp", drawn, symmetries=True, settings=settings, output=tmp_path / "model")
    explained = relam.explain(tmp_path / "model", drawn, n=40)
    assert explained.attrs["plugin"] == "deepshap"
    assert np.mean((explained["output"] > 0) == explained["label"]) > 0.9


def test_importing_the_plugins_loads_no_heavy_library():
    code = (
        "import sys; from relam_plugins import backgroundshap, deepshap, mlp; "
        "print(*{'torch', 'shap', 'xarray', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
