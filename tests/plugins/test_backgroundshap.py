"""Background SHAP against shap's own explainer and against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from relam import FittedClassifier, RelamError
from relam_plugins.backgroundshap import BackgroundSHAP


class Formula(FittedClassifier):
    def __init__(self, formula):
        self.formula, self.largest_input = formula, 0

    def log_odds(self, features):
        self.largest_input = max(self.largest_input, features.nbytes)
        return self.formula(features.reshape(len(features), -1))

    def parameters(self):
        return {}


def tangled(x):
    return np.tanh(x[:, 0] * x[:, 1] + x[:, 2]) * x[:, 3] + x[:, :5].max(axis=1)


def draw(count, shape, seed=0):
    return np.random.default_rng(seed).normal(size=(count, *shape))


def explain(model, features, references, **settings):
    return BackgroundSHAP(**settings).prepare(model, references, interactions=False)(features)


def test_few_features_match_shaps_kernel_explainer():
    shap = pytest.importorskip("shap")
    features, background = draw(4, (2, 3)), draw(50, (2, 3), seed=1)
    ours = explain(Formula(tangled), features, background, background=20)
    # With so few features it tries every coalition, and so is exact.
    theirs = shap.KernelExplainer(tangled, background[:20].reshape(20, 6))
    values = theirs.shap_values(features.reshape(4, 6), l1_reg=False, silent=True)
    assert_allclose(ours.values, values.reshape(features.shape), atol=1e-10)
    assert_allclose(ours.base_value, theirs.expected_value)


@pytest.mark.parametrize("width", [1, 12, 13, 60])
def test_a_quadratic_form_gets_its_closed_form_from_a_single_pair_of_orders(width):
    features, background = draw(3, (1, width)), draw(7, (1, width), seed=1)
    form = draw(width, (width,), seed=2)
    form += form.T
    model = Formula(lambda x: ((x @ form) * x).sum(axis=1))
    expected = ((features - background[:, None]) * ((features + background[:, None]) @ form)).mean(
        0
    )
    assert_allclose(explain(model, features, background, permutations=1).values, expected)


def test_estimates_add_up_and_approach_the_exact_values():
    features, background, model = draw(3, (1, 14)), draw(8, (1, 14), seed=1), Formula(tangled)
    # The formula ignores the later features, which therefore change no other's value.
    exact = explain(model, features[..., :5], background[..., :5]).values
    rough, fine = (explain(model, features, background, permutations=n) for n in (1, 400))
    assert_allclose(rough.values.sum(axis=(1, 2)) + rough.base_value, model.log_odds(features))
    assert_allclose(fine.values[..., :5], exact, atol=0.02 * np.abs(exact).max())
    assert_allclose(fine.values[..., 5:], 0, atol=1e-12)


def test_a_samples_estimate_does_not_depend_on_its_batch():
    features, background, model = draw(3, (2, 9)), draw(8, (2, 9), seed=1), Formula(tangled)
    together, alone = (explain(model, rows, background) for rows in (features, features[2:]))
    assert_array_equal(together.values[2:], alone.values)


def test_the_model_gets_its_input_a_few_megabytes_at_a_time():
    model, features, background = Formula(tangled), draw(1, (1, 12)), draw(200, (1, 12), seed=1)
    result = explain(model, features, background, background=200)
    assert model.largest_input < 4e6
    assert_allclose(result.values.sum() + result.base_value, model.log_odds(features))


def test_refuses_a_whole_field_before_predicting_anything():
    model, fields = Formula(tangled), draw(2, (1, 3, 16, 33, 16))
    with pytest.raises(RelamError, match=r"811,040 predictions.*25,344 features.*deepshap"):
        explain(model, fields, fields)
    assert model.largest_input == 0
