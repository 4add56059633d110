"""What the gradient-boosting classifiers share: settings, early stopping and joining trees."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, ClassVar, Self, TypeVar

import attrs
import numpy as np

import relam
from relam import (
    Classifier,
    Count,
    FitContext,
    FittedClassifier,
    Forest,
    Fraction,
    Limits,
    NonNegative,
    Parameters,
    RelamError,
    setting,
)
from relam.core.arrays import Array, Floats, Integers, offsets
from relam.core.trees import LEAF

if TYPE_CHECKING:
    import xarray as xr

_CHECKED_ROWS = 256


@attrs.frozen(kw_only=True)
class Booster(Classifier):
    """Gradient-boosted trees on the logistic loss. A setting means the same in every library."""

    offers = ("trees",)
    # The distributions of Lellep et al. (2022), section 4.1.
    search_space: ClassVar[Mapping[str, tuple[float, float]]] = {
        "trees": (500, 1500),
        "depth": (1, 50),
        "min_child_weight": (1, 15),
        "min_split_gain": (0.0, 5.0),
        "subsample": (0.5, 1.0),
        "feature_fraction": (0.5, 1.0),
        "learning_rate": (0.001, 0.4),
    }

    trees: Count = setting(300, "The most trees to grow")
    depth: Count = setting(10, "The most splits between a tree's root and a leaf")
    learning_rate: Fraction = setting(0.1, "The factor that shrinks each tree's contribution")
    subsample: Fraction = setting(0.8, "The fraction of the samples that each tree sees")
    feature_fraction: Fraction = setting(1.0, "The fraction of the features that each tree sees")
    min_child_weight: NonNegative = setting(
        5.0, "The least sum of p(1 - p) over a leaf's samples, where p is the predicted probability"
    )
    min_split_gain: NonNegative = setting(0.0, "The least gain for which a node is split")
    patience: Annotated[int, Limits(at_least=0)] = setting(
        20, "Stop after this many trees without a better validation loss; 0 grows them all"
    )

    def stops_early(self, validation: xr.Dataset) -> bool:
        """Return whether the validation loss decides how many trees are kept."""
        return self.patience > 0 and validation.sizes["sample"] > 0

    def boost(
        self,
        add_tree: Callable[[int], object],
        validation_loss: Callable[[], float] | None,
        context: FitContext,
    ) -> int:
        """Call `add_tree` with 0, 1, ... until it is time to stop, and return how many to keep."""
        kept, least_loss = 0, math.inf
        for grown in range(1, self.trees + 1):
            add_tree(grown - 1)
            context.progress(grown, self.trees)
            if validation_loss is None:
                kept = grown
            elif (loss := validation_loss()) < least_loss:
                kept, least_loss = grown, loss
            elif grown - kept >= self.patience:
                break
        return kept


class FittedBooster(FittedClassifier):
    """A trained booster, held as the bytes of its library's own model file."""

    def __init__(self, file: bytes) -> None:
        self.file = file

    @abstractmethod
    def library_log_odds(self, table: Floats) -> Floats:
        """Return the library's own prediction for rows of shape (sample, feature)."""

    @abstractmethod
    def trees(self) -> Forest:
        """Return the model in the neutral tree form."""

    @cached_property
    def _predict(self) -> Callable[[Floats], Floats]:
        from relam_plugins.boosting.prediction import Predictor

        return Predictor(self.trees())

    def log_odds(self, features: Floats) -> Floats:
        return self._predict(as_table(features))

    def checked_on(self, samples: xr.Dataset) -> Self:
        """Make sure that relam reads the file as this version of the library means it."""
        table = as_table(samples["features"].values[:_CHECKED_ROWS])
        if not np.allclose(self._predict(table), self.library_log_odds(table), 1e-3, 1e-3):
            raise RelamError(
                "relam's predictions from these trees differ from their library's own, so this "
                "version of the library is not supported. Install an older one, and report it."
            )
        return self

    def parameters(self) -> Parameters:
        return {"booster": self.file}

    @classmethod
    def from_parameters(cls, parameters: Parameters) -> Self:
        """Undo `parameters`."""
        return cls(bytes(parameters["booster"]))


F = TypeVar("F", bound=FittedBooster)


def load_booster(model: xr.Dataset, expected: type[F], plugin: str) -> F:
    """Rebuild a stored model for export, refusing one that another plugin trained."""
    loaded = relam.load_model(model)
    if not isinstance(loaded.fitted, expected):
        raise RelamError(
            f"This format holds only models trained with {plugin}, not with "
            f"{loaded.attributes['plugin']}. Choose another format, or train with {plugin}."
        )
    if loaded.view.folds:
        raise RelamError(
            "This model was trained with --symmetries, so outside relam it would misread states. "
            "Train without, or use it through relam.load_model."
        )
    return loaded.fitted


def as_table(features: Floats) -> Floats:
    """Flatten features of shape (sample, lag, ...) to (sample, feature)."""
    return np.ascontiguousarray(features).reshape(len(features), math.prod(features.shape[1:]))


def labelled_table(samples: xr.Dataset) -> tuple[Floats, Integers]:
    """Return the flattened features and the labels."""
    return as_table(samples["features"].values), samples["label"].values


def join_trees(trees: Sequence[dict[str, Array]], offset: float) -> Forest:
    """Lay trees end to end. Each holds `Forest`'s node arrays, numbered from its root at 0."""
    nodes = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    sizes = np.array([len(tree["left"]) for tree in trees])
    roots = offsets(sizes)
    for children in (nodes["left"], nodes["right"]):
        np.add(children, np.repeat(roots, sizes), out=children, where=children != LEAF)
    return Forest(roots=roots, offset=offset, **nodes)
