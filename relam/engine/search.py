"""Choose a classifier's settings on the validation split, by successive halving."""

from collections.abc import Collection
from typing import Any, Self

import attrs
import numpy as np
import xarray as xr

from relam.core.errors import RelamError
from relam.core.outputs import Parts
from relam.core.roles import Classifier, FitContext
from relam.core.splits import Split, require_both_classes

_SURVIVING = 3
"""One candidate in so many goes on to the next round, and gets so many times the samples."""

_FEWEST_SAMPLES = 200
_FEWEST_JUDGING = 5000


def open_settings(classifier: Classifier, fixed: Collection[str]) -> dict[str, tuple[float, float]]:
    """Return the ranges to search: the classifier's own, without what the user has set."""
    given = {key.rpartition(".")[2] for key in fixed}
    given |= {
        f.name for f in attrs.fields(type(classifier)) if getattr(classifier, f.name) != f.default
    }
    space = {key: ends for key, ends in classifier.search_space.items() if key not in given}
    if not space:
        raise RelamError(f"{classifier.name} leaves no setting to search.")
    return space


def search_settings(
    classifier: Classifier,
    space: dict[str, tuple[float, float]],
    draws: int,
    training: xr.Dataset,
    validation: xr.Dataset,
    context: FitContext,
    parts: Parts,
) -> tuple[Classifier, xr.Dataset]:
    """Return the best of `draws` random settings, and a record of every trial.

    Each trial's score is saved in `parts`, so an interrupted search resumes.
    """
    from scipy import stats
    from sklearn.base import BaseEstimator
    from sklearn.experimental import enable_halving_search_cv  # noqa: F401
    from sklearn.model_selection import HalvingRandomSearchCV, ParameterSampler

    require_both_classes(validation, Split.VALIDATION)
    distributions = {
        key: stats.randint(low, high + 1)
        if isinstance(low, int)
        else stats.uniform(low, high - low)
        for key, (low, high) in space.items()
    }
    drawn = ParameterSampler(distributions, draws, random_state=context.seed)
    candidates = [attrs.evolve(classifier, **settings) for settings in drawn]
    available = training.sizes["sample"]
    rounds = min(_rounds(draws), _rounds(available // _FEWEST_SAMPLES))
    expected = sum(-(-draws // _SURVIVING**index) for index in range(rounds))
    quiet = attrs.evolve(context, progress=lambda done, total: None)
    trials: list[xr.Dataset] = []

    def accuracy(candidate: Classifier, samples: int) -> float:
        share = samples * validation.sizes["sample"] // available
        judging = validation.isel(sample=slice(max(_FEWEST_JUDGING, share)))
        fitted = candidate.fit(training.isel(sample=slice(samples)), judging, quiet)
        predicted = fitted.log_odds(judging["features"].values) > 0
        return float(np.mean(predicted == judging["label"].values))

    class Trial(BaseEstimator):  # type: ignore[misc]
        """Lets scikit-learn schedule the fits. The data bypass it, to keep relam's splits."""

        def __init__(self, candidate: int = 0, samples: int = 0) -> None:
            self.candidate, self.samples = candidate, samples

        def fit(self, *_: Any) -> Self:
            if (number := len(trials)) not in parts:
                candidate = candidates[self.candidate]
                trial = {"samples": self.samples, "accuracy": accuracy(candidate, self.samples)}
                trial |= {key: getattr(candidate, key) for key in space}
                parts[number] = xr.Dataset({f"search_{key}": v for key, v in trial.items()})
            trials.append(parts[number])
            self.accuracy_ = float(trials[-1]["search_accuracy"])
            context.progress(len(trials), expected)
            return self

        def score(self, *_: Any) -> float:
            return self.accuracy_

    halving = HalvingRandomSearchCV(
        Trial(),
        {"candidate": list(range(draws))},
        n_candidates=draws,
        factor=_SURVIVING,
        resource="samples",
        min_resources=available // _SURVIVING ** (rounds - 1),
        max_resources=available,
        cv=[([0], [1])],
        refit=False,
        return_train_score=False,
        error_score="raise",
        random_state=context.seed,
    ).fit(np.zeros((2, 1)), np.zeros(2))
    return candidates[halving.best_params_["candidate"]], xr.concat(trials, "trial")


def _rounds(count: int) -> int:
    """Return how many times a number can be cut to a third before less than one is left."""
    return len(np.base_repr(count, _SURVIVING))
