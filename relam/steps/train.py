"""Fit a classifier to samples, or a surrogate to trajectories."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import attrs
import numpy as np
import xarray as xr

from relam.core.errors import RelamError
from relam.core.progress import progress
from relam.core.provenance import random_stream
from relam.core.registry import choose, configure
from relam.core.roles import Classifier, FitContext, Surrogate
from relam.core.schema import Outcome
from relam.core.splits import Split, require_both_classes, split_of, take_split
from relam.core.trajectories import select_trajectories, with_flow
from relam.core.values import Count, Limits, Seed
from relam.steps.jobs import Execution, Job, Output, Settings, step
from relam.steps.models import pack
from relam.steps.results import Data, Result, as_result
from relam.steps.views import View, mode_indices

Names = Annotated[Sequence[str], Limits()]

_BACKGROUND_SAMPLES = 1000
_SURROGATE_STARTS = 100_000
_KEPT_STATES_BYTES = 16 << 20


@step
def train(
    plugin: str | Classifier | Surrogate,
    data: Data,
    *,
    features: Names | None = None,
    symmetries: bool = False,
    settings: Settings = None,
    seed: Seed = 0,
    device: str = "cpu",
    output: Output = None,
    overwrite: bool = False,
    workers: Count | None = None,
) -> Job:
    """Fit a model to the training split. The validation split may guide it; the test never does.

    Args:
        plugin: A classifier or a surrogate.
        data: Samples for a classifier, trajectories for a surrogate.
        features: Train a classifier on these modes only.
        symmetries: Whether a classifier sees all symmetric copies of a state as one.
        settings: The plugin's settings.
        seed: Decides whatever is random in the fit.
        device: Where plugins that can choose should compute: "cpu" or "cuda".
        output: The store to write. Without one the result stays in memory.
        overwrite: Whether to replace a store that relam wrote.
        workers: How many cores to use. The default is all that this process may use.

    Returns:
        A model. `load_model` turns a classifier's into an object that predicts.
    """
    (learner,) = configure([choose(plugin, Classifier, Surrogate)], settings)  # type: ignore[misc]
    source = as_result(data, "samples" if isinstance(learner, Classifier) else "trajectories")
    recipe = {"role": learner.role, "seed": seed, "device": device.partition(":")[0]}
    if isinstance(learner, Classifier):
        modes = mode_indices(source.flow, features)
        if symmetries and not source.flow.symmetries:
            raise RelamError(f"The flow of {source.label} declares no symmetries.")
        recipe |= source.inherited("source", "horizon", "lags", "every") | {
            "sampler": {key: source.attributes[key] for key in ("plugin", "settings")},
            "features": modes and [source.flow.modes[index] for index in modes],
            "symmetries": symmetries,
        }
    elif features or symmetries:
        raise RelamError("--features and --symmetries are for classifiers only.")
    else:
        recipe |= source.inherited("source", "every")

    def compute(job: Job) -> Iterator[xr.Dataset]:
        with progress(f"Training {learner.name}") as report:
            context = FitContext(
                seed=int(random_stream(seed, "fit").integers(2**31)),
                threads=job.workers,
                device=device,
                progress=report,
            )
            if isinstance(learner, Classifier):
                model = _fit_classifier(learner, source, View(modes=modes), symmetries, context)
            else:
                assert isinstance(learner, Surrogate)  # noqa: S101  (for the type checker)
                model = _fit_surrogate(learner, source, context)
        yield with_flow(model, source.flow, source.open().get("basis"))

    return Job(
        "model",
        compute,
        Execution(output, overwrite, workers),
        plugins=[learner],
        inputs={"data": source},
        recipe=recipe,
    )


def _fit_classifier(
    classifier: Classifier, source: Result, view: View, symmetries: bool, context: FitContext
) -> xr.Dataset:
    samples = source.open().compute()
    training, validation = (take_split(samples, s) for s in (Split.TRAINING, Split.VALIDATION))
    require_both_classes(training, Split.TRAINING)
    features = training["features"].values
    if symmetries:
        view = view.folded_by(source.flow, features)
    fitted = classifier.fit(view.of_samples(training), view.of_samples(validation), context)
    kept = min(_BACKGROUND_SAMPLES, max(100, _KEPT_STATES_BYTES // features[0].nbytes))
    own = {"view": attrs.asdict(view), "background": features[:kept].copy()}
    return (
        pack(fitted.parameters())
        .assign(pack(own, prefix="input_"))
        .assign(training_samples=len(features), class_rate=samples["class_rate"])
    )


def _fit_surrogate(surrogate: Surrogate, source: Result, context: FitContext) -> xr.Dataset:
    trajectories = source.open().compute()
    split = split_of(trajectories["group"].values)
    sound = trajectories["outcome"].values != Outcome.DIVERGED
    training, validation = (
        select_trajectories(trajectories, np.flatnonzero(sound & (split == wanted)))
        for wanted in (Split.TRAINING, Split.VALIDATION)
    )
    if training.sizes["snapshot"] <= training.sizes["trajectory"]:
        raise RelamError(f"{source.label} has no pair of snapshots to train on.")
    fitted = surrogate.fit(training, validation, context)
    # A surrogate is only trusted where it was trained, so by default it starts from there.
    states = training["state"].values
    kept = min(_SURROGATE_STARTS, len(states), max(100, _KEPT_STATES_BYTES // states[0].nbytes))
    starts = random_stream(context.seed, "starts").choice(states, size=kept, replace=False)
    return pack(fitted.parameters()).assign(pack({"starts": starts}, prefix="input_"))
