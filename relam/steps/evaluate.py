"""Score a classifier on the test samples."""

from collections.abc import Iterator

import xarray as xr

from relam.analysis.scores import BASELINE_SAMPLES, score
from relam.core.splits import Split, require_both_classes, take_split
from relam.core.values import Count
from relam.engine.jobs import Execution, Job, Output, step
from relam.engine.models import (
    check_samples,
    classifier_of,
    load_model,
    predict_in_units,
)
from relam.engine.results import Data, as_result


@step
def evaluate(
    model: Data,
    data: Data,
    *,
    output: Output = None,
    overwrite: bool = False,
    workers: Count | None = None,
) -> Job:
    """Score a classifier on the test samples, beside the best threshold on a single variable.

    Args:
        model: A trained classifier.
        data: Samples with the features that it was trained on.
        output: The store to write. Without one the result stays in memory.
        overwrite: Whether to replace a store that relam wrote.
        workers: How many cores to use. The default is all that this process may use.

    Returns:
        What `relam.analysis.scores.score` does.
    """
    trained, source = as_result(model, "model"), as_result(data, "samples")
    classifier = classifier_of(trained)
    check_samples(trained, source)

    def compute(job: Job) -> Iterator[xr.Dataset]:
        samples = source.open()
        test = take_split(samples, Split.TEST)
        require_both_classes(test, Split.TEST)
        training = take_split(samples, Split.TRAINING, BASELINE_SAMPLES)
        require_both_classes(training, Split.TRAINING)
        loaded = load_model(trained)
        log_odds = predict_in_units(loaded.log_odds, loaded.read(test["features"]), job.workers)
        yield score(test, log_odds, training).assign(
            training_samples=trained.open()["training_samples"].item()
        )

    return Job(
        "scores",
        compute,
        Execution(output, overwrite, workers),
        inputs={"model": trained, "data": source},
        recipe=source.inherited("source", "horizon", "lags", "sampler") | classifier,
    )
