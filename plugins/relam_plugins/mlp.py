"""A multilayer perceptron as a classifier."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, ClassVar

import attrs

from relam import Classifier, FitContext, Limits, Parameters, hookimpl, setting
from relam_plugins.networks.settings import NetworkLearner

if TYPE_CHECKING:
    import xarray as xr
    from torch import nn

    from relam_plugins.networks.classifier import FittedNetwork


@attrs.frozen(kw_only=True)
class MLP(NetworkLearner, Classifier):
    """A perceptron with GELU activations on the flattened, standardised sample.

    It learns smooth boundaries between the classes from fewer samples than trees need. Of all its
    passes over the data, it keeps the one with the lowest validation loss.
    """

    name = "mlp"
    version = "1"
    offers = ("network",)
    search_space: ClassVar[Mapping[str, tuple[float, float]]] = {
        "layers": (2, 10),
        "width": (32, 256),
        "learning_rate": (0.002, 0.03),
        "weight_decay": (0.0, 0.3),
    }

    layers: Annotated[int, Limits(at_least=1, at_most=32)] = setting(7, "How many hidden layers")
    width: Annotated[int, Limits(at_least=1, at_most=4096)] = setting(128, "Neurons in each")

    def fit(
        self, training: xr.Dataset, validation: xr.Dataset, context: FitContext
    ) -> FittedNetwork:
        from relam_plugins.networks.classifier import FittedNetwork

        return FittedNetwork.fit(self._build, training, validation, settings=self, context=context)

    def restore(self, parameters: Parameters) -> FittedNetwork:
        from relam_plugins.networks.classifier import FittedNetwork

        return FittedNetwork.restore(self._build, parameters)

    def _build(self, shape: tuple[int, ...]) -> nn.Module:
        from torch import nn

        stack = nn.Sequential(nn.Flatten())
        for inputs, outputs in pairwise([math.prod(shape), *[self.width] * self.layers]):
            linear = nn.Linear(inputs, outputs)
            # torch's own initial weights shrink the signal in each layer, which stalls a short fit.
            nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
            # DeepExplainer keeps an activation's input on its module, so none may be shared.
            stack.extend([linear, nn.GELU()])
        return stack.append(nn.Linear(self.width, 1))


@hookimpl
def relam_plugins() -> list[type[Classifier]]:
    """Register the classifier."""
    return [MLP]
