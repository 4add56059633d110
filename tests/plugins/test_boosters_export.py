"""An exported model loads in its plain library and predicts as it does in relam."""

import lightgbm
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import relam
from relam import RelamError
from relam_plugins.lightgbm import LightGBMFile
from relam_plugins.xgboost import XGBoostFile


@pytest.fixture(scope="module")
def results():
    samples = relam.sample("nmm", horizon=100, n=200, workers=1)
    models = {
        name: relam.train(name, samples, settings={"trees": 5}, workers=1)
        for name in ("xgboost", "lightgbm")
    }
    return {"samples": samples, **models}


def by_xgboost(path, rows):
    return xgboost.Booster(model_file=path).inplace_predict(rows, predict_type="margin")


def by_lightgbm(path, rows):
    return lightgbm.Booster(model_file=path).predict(rows, raw_score=True)


@pytest.mark.parametrize(
    ("plugin", "writer", "file", "predict"),
    [
        ("xgboost", XGBoostFile(), "model.ubj", by_xgboost),
        ("xgboost", XGBoostFile(), "model.json", by_xgboost),
        ("lightgbm", LightGBMFile(), "model.txt", by_lightgbm),
    ],
)
def test_the_plain_library_loads_the_file(results, tmp_path, plugin, writer, file, predict):
    writer.write(results[plugin], tmp_path / file)
    features = results["samples"].features.values
    fitted = relam.load_model(results[plugin]).fitted
    expected = fitted.library_log_odds(features.reshape(len(features), -1))
    assert_allclose(fitted.log_odds(features), expected, atol=1e-5)
    assert_array_equal(predict(tmp_path / file, features[:, 0]), expected)


@pytest.mark.parametrize(
    ("writer", "result", "message"),
    [
        (XGBoostFile(), "lightgbm", "only models trained with xgboost, not with lightgbm"),
        (LightGBMFile(), "xgboost", "only models trained with lightgbm, not with xgboost"),
        (XGBoostFile(), "samples", "model"),
    ],
)
def test_anything_else_is_refused_and_leaves_no_file(results, tmp_path, writer, result, message):
    with pytest.raises(RelamError, match=message):
        writer.write(results[result], tmp_path / f"model{writer.suffixes[0]}")
    assert not list(tmp_path.iterdir())
