"""Measure how long turbulence lasts."""

from relam.analysis.lifetimes import survival_analysis
from relam.core.events import describe_event
from relam.core.values import NonNegative
from relam.engine.jobs import Execution, Job, Output, step
from relam.engine.results import Data, as_result


@step
def lifetimes(
    trajectories: Data,
    *,
    after: NonNegative | None = None,
    output: Output = None,
    overwrite: bool = False,
) -> Job:
    """Estimate the survival curve and its decay time, with censoring.

    Args:
        trajectories: An ensemble.
        after: Fit the tail beyond this time. The default is where it becomes exponential.
        output: The store to write. Without one the result stays in memory.
        overwrite: Whether to replace a store that relam wrote.

    Returns:
        What `relam.analysis.lifetimes.survival_analysis` does.
    """
    source = as_result(trajectories, "trajectories")
    # Lifetimes end at a final event, whatever recurring one the ensemble lists.
    listed = source.attributes["event"]
    event = listed if listed and listed["final"] else describe_event(source.flow.event)
    return Job(
        "lifetimes",
        lambda _: [survival_analysis(source.open(), after=after)],
        Execution(output, overwrite),
        inputs={"trajectories": source},
        recipe=source.inherited("source") | {"after": after, "event": event},
    )
