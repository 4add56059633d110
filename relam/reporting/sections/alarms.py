"""Predictions along trajectories, and the alarms that they raise."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from relam.analysis.alarms import UNFIT_FOR_ALARMS, score_alarms, scored_trajectories
from relam.reporting import drawing
from relam.reporting.content import Block, Entry, Figure, Findings, Headline, Section, Table
from relam.reporting.drawing import GREY, PALETTE, TIME, canvas, percent, plain, with_interval
from relam.reporting.sections.flow import draw_event_variable, typical_trajectory

_OTHER_THRESHOLDS = (0.2, 0.5, 0.99)


def alarms(findings: Findings) -> Section:
    """Show a timeline for each monitored ensemble, and score its alarms."""
    blocks: list[Block] = []
    for entry in findings.shown("predictions"):
        data = entry.data.compute()
        scores = score_alarms(data)
        warns = bool(scores["fit_for_alarms"])
        blocks += [_timeline(entry, data, warns), _confusion(entry, scores, findings)]
        blocks += _alarms(entry, data, scores) if warns else [UNFIT_FOR_ALARMS]
    return Section("Along a running flow", blocks)


def _timeline(entry: Entry, data: xr.Dataset, warns: bool) -> Figure:
    one = typical_trajectory(data, among=scored_trajectories(data))
    time, horizon = one["time"].values, entry.attributes["horizon"]
    figure, (flow, output, verdict) = canvas(3, height=4.6, sharex=True, height_ratios=[5, 6, 1])
    draw_event_variable(flow, one, entry.flow)
    for index, moment in enumerate(one["event_time"].values):
        output.axvline(
            moment - horizon,
            color=PALETTE[1],
            ls=":",
            label=None if index else "one horizon before",
        )
    if warns:
        output.plot(time, one["probability"], color=PALETTE[0])
        output.axhline(entry.attributes["threshold"], color=GREY, ls="--", label="alarm threshold")
        output.set(ylabel="probability of an event\nwithin the horizon", ylim=(-0.03, 1.03))
        own = data.isel(alarm=data["alarm_trajectory"].values == one["trajectory"].item())
        for index, ends in enumerate(
            zip(own["alarm_time"].values, own["alarm_end"].values, strict=True)
        ):
            output.axvspan(*ends, color=PALETTE[4], alpha=0.3, label=None if index else "alarm")
    else:
        output.plot(time, one["log_odds"], color=PALETTE[0])
        output.axhline(0, color=GREY, ls="--", label="decision")
        output.set_ylabel("log-odds of the event")
    output.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    label, judged = (
        one["label"].values,
        (one["label"].values >= 0) & np.isfinite(one["log_odds"].values),
    )
    right = (one["log_odds"].values > 0) == (label == 1)
    for member, colour, name in [(right, PALETTE[5], "right"), (~right, "black", "wrong")]:
        verdict.plot(
            time[judged & member], time[judged & member] * 0, "|", ms=12, color=colour, label=name
        )
    verdict.set(xlabel=TIME, yticks=[])
    verdict.spines["left"].set_visible(False)
    verdict.legend(
        loc="center left", bbox_to_anchor=(1, 0.5), ncols=2, columnspacing=0.5, handletextpad=0.1
    )
    return Figure(
        f"{entry.label}-timeline",
        figure,
        f"Predictions of {entry.classifier} at the horizon {horizon:g} along trajectory "
        f"{one['trajectory'].item()}, of median lifetime. The strip marks each classification as "
        "right or wrong, and is blank where the sampler gives a moment no class.",
    )


def _confusion(entry: Entry, scores: xr.Dataset, findings: Findings) -> Figure:
    model = entry.attributes["inputs"]["model"]
    tested = [e for e in findings.of_kind("scores") if e.attributes["inputs"]["model"] == model][:1]
    figure, panels = canvas(1, 1 + len(tested), height=2.8)
    for test in tested:
        drawing.confusion_matrix(panels[0], test.data["confusion"].values, "Test samples")
    drawing.confusion_matrix(panels[-1], scores["confusion"].values, "Along trajectories")
    return Figure(
        f"{entry.label}-confusion",
        figure,
        f"Classification at every snapshot of unseen trajectories with "
        f"{int(scores['events']):,} events. Rows are normalised, as the classes are unequal there.",
    )


def _alarms(entry: Entry, data: xr.Dataset, scores: xr.Dataset) -> Iterator[Block]:
    horizon, warned = entry.attributes["horizon"], scores["warning_time"].values
    own = entry.attributes["threshold"]
    ahead = f" a median {np.median(warned):.4g} time units ahead" if len(warned) else ""
    yield Headline(
        f"Events announced by {entry.classifier}",
        percent(scores["recall"]),
        f"{ahead}; {percent(scores['precision'])} of the alarms were true".lstrip("; "),
    )
    rows = [_row(f"{own:.3g} (in use)", scores)]
    rows += [_row(f"{other:g}", score_alarms(data, threshold=other)) for other in _OTHER_THRESHOLDS]
    header = ["Threshold", "Events announced (recall)", "True alarms (precision)"]
    header += ["False alarms per 1000 time units", "Median warning time"]
    yield Table(
        f"Alarms for {int(scores['events']):,} events ({entry.label}). An alarm is true if one "
        f"comes within {horizon:g} time units of a moment that it is on, and counts as false for "
        "each horizon that it stays on in vain. The last column judges each moment on its own.",
        [*header, "Precision; recall of moments"],
        rows,
    )
    figure, (reliability, warning, reasons) = canvas(1, 3, height=3.1)
    reliability.plot([0, 1], [0, 1], ":", color=GREY)
    reliability.plot(scores["forecast"], scores["observed"], "o-", ms=3.5)
    reliability.set(xlabel="forecast probability", ylabel="observed rate", title="Calibration")
    warning.hist(warned, bins=30)
    warning.axvline(horizon, color=PALETTE[1], ls=":", label="horizon")
    warning.set(xlabel="warning time (flow units)", ylabel="events", title="Warning times")
    warning.legend()
    shap = data["alarm_shap"].values.sum(axis=1).reshape(-1, entry.flow.size)
    mean = shap.sum(axis=0) / max(1, len(shap))
    leading = np.argsort(-np.abs(mean))[: drawing.MOST_FEATURES][::-1]
    names = entry.flow.feature_names()
    reasons.barh([plain(names[index]) for index in leading], mean[leading], color=GREY)
    reasons.set(xlabel="mean SHAP value (log-odds)", title="As an alarm starts")
    yield Figure(
        f"{entry.label}-alarms",
        figure,
        "Left: probabilities can be trusted where the points lie on the diagonal. Middle: how long "
        "before each event its alarm came on. Right: how each feature then moves the output "
        "from that of the average training sample.",
    )


def _row(threshold: str, scores: xr.Dataset) -> list[str]:
    warned = scores["warning_time"].values
    return [
        threshold,
        *(with_interval(scores[key], scores[f"{key}_interval"]) for key in ("recall", "precision")),
        f"{1000 * float(scores['false_alarm_rate']):.2f}",
        f"{np.median(warned):.4g}" if len(warned) else "none",
        f"{percent(scores['moment_precision'])}; {percent(scores['moment_recall'])}",
    ]
