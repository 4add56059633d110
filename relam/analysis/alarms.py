"""Score predictions along trajectories: moment by moment, and as alarms."""

import numpy as np
import xarray as xr

from relam.analysis.scores import confusion, share_interval
from relam.core.arrays import Flags, Floats, offsets

_RELIABILITY_EDGES = np.array([0, 0.003, 0.01, 0.03, *np.linspace(0.1, 0.9, 9), 0.97])


def score_alarms(predictions: xr.Dataset) -> xr.Dataset:
    """Score what `monitor` recorded, on the snapshots that the model was never trained on.

    Returns:
        Moment by moment: the row-normalised `confusion` of the model's own decision, the
        `moment_precision` and `moment_recall` of the alarm's threshold for an event within the
        horizon, and `forecast` against `observed` rates. Alarm by alarm: `precision`, `recall`,
        `false_alarm_rate` per unit time, and each caught event's `warning_time`.
    """
    data, horizon = predictions.compute(), predictions.attrs["horizon"]
    scored, label, lead = (data[name].values for name in ("scored", "label", "lead"))
    labelled = scored & (label >= 0)
    counts = confusion(label[labelled] == 1, data["log_odds"].values[labelled] > 0)
    probability, time = data["probability"].values, data["time"].values

    lengths = data["length"].values
    owner = np.repeat(data["trajectory"].values, lengths)
    left = np.repeat(time[offsets(lengths) + lengths - 1], lengths) - time
    near = lead <= horizon
    known = scored & (near | (left >= horizon))
    above = probability >= predictions.attrs["threshold"]

    # An event counts if its last quiet moment was scored, as does its first true alarm.
    events = np.flatnonzero(scored & (lead < 1.5 * predictions.attrs["every"]))
    outcome, warning = data["alarm_outcome"].values, data["warning_time"].values
    announced = np.column_stack([data["alarm_trajectory"], data["alarm_time"] + warning])
    earliest = dict(
        zip(map(_key, announced[outcome == 1][::-1]), warning[outcome == 1][::-1], strict=True)
    )
    due = np.column_stack([owner[events], time[events] + lead[events]])
    warned = np.array([earliest.get(_key(event), np.nan) for event in due])
    caught, decided = ~np.isnan(warned), outcome >= 0
    with np.errstate(invalid="ignore", divide="ignore"):
        return xr.Dataset(
            {
                "confusion": (("actual", "predicted"), counts / counts.sum(axis=1, keepdims=True)),
                "moment_precision": _share(near[known & above]),
                "moment_recall": _share(above[known & near]),
                "share_under_alarm": _share(above[scored]),
                "events": len(events),
                "alarms": decided.sum(),
                "false_alarms": (outcome == 0).sum(),
                "precision": _share(outcome[decided] == 1),
                "precision_interval": (
                    "bound",
                    share_interval(outcome[decided] == 1, data["alarm_trajectory"].values[decided]),
                ),
                "recall": _share(caught),
                "recall_interval": ("bound", share_interval(caught, owner[events])),
                "false_alarm_rate": (outcome == 0).sum() / (known.sum() * data.attrs["every"]),
                "warning_time": ("caught", warned[caught]),
            }
            | _reliability(probability[labelled & known], label[labelled & known] == 1),
            coords={"actual": [0, 1], "predicted": [0, 1], "bound": ["low", "high"]},
        )


def _key(event: Floats) -> tuple[float, ...]:
    return tuple(event.round(6).tolist())


def _share(flags: Flags) -> float:
    return float(flags.mean()) if len(flags) else np.nan


def _reliability(probability: Floats, happened: Flags) -> dict[str, tuple[str, Floats]]:
    band = np.searchsorted(_RELIABILITY_EDGES, probability, side="right") - 1
    moments = np.bincount(band)
    used = moments > 0
    return {
        "forecast": ("band", np.bincount(band, probability)[used] / moments[used]),
        "observed": ("band", np.bincount(band, happened)[used] / moments[used]),
        "moments": ("band", moments[used].astype(float)),
    }
