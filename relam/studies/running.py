"""Run a study in its folder, doing only what is not already there."""

import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from relam.core.errors import DamagedStoreError, RelamError
from relam.core.manifest import read_manifest
from relam.core.outputs import locked, make_folder
from relam.core.progress import announce
from relam.core.storage import read_attributes
from relam.core.values import Count, Seed, convert
from relam.engine.jobs import Job, Settings
from relam.reporting.content import Findings
from relam.reporting.gathering import INDEX, gather, is_study, study_stores, write_index
from relam.reporting.page import PAGE, check_destination, write_report
from relam.studies.arguments import Arguments
from relam.studies.definition import read_study
from relam.studies.planning import Planned, naming, plan_study

STORES = "stores"
SUPERSEDED = "superseded"


def run(
    study: str | Path | Mapping[str, Any],
    *,
    output: str | Path | None = None,
    settings: Settings = None,
    seed: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> Findings:
    """Check a study whole, run the steps that are not finished, and write its report.

    Args:
        study: A built-in study's name, a TOML file, or a mapping with the same keys.
        output: The folder for the report, figures and stores. The default is the study's name.
        settings: Replace the study's values: `key` or `plugin.key` for a plugin's setting
            throughout, `step.key` for one step's option or setting.
        seed: Replaces the study's seed.
        device: Where plugins that can choose should compute.
        overwrite: Whether to redo finished steps too.
        workers: How many cores to use. The default is all that this process may use.

    Returns:
        The results by name, such as `findings["scores"]`.
    """
    definition = read_study(study)
    if seed is not None:
        definition = attrs.evolve(definition, seed=convert("seed", seed, Seed))
    folder = Path(output or definition.name).expanduser()
    shared = {"workers": convert("workers", workers, Count | None), "overwrite": overwrite}
    shared |= {"device": device} if device else {}
    plan = plan_study(Arguments(definition, settings or {}, shared), folder / STORES)
    jobs = list({result.job.fingerprint: result.job for result in plan.results}.values())
    notices = plan.notices()
    for notice in notices:
        announce(notice)

    _check_folder(folder)
    make_folder(folder)
    with locked(folder / ".lock", folder):
        _rearrange(folder, jobs)
        for job in jobs:
            job.check_output()
        heading = {"title": definition.title, "description": definition.description}
        write_index(folder, heading | {"notices": notices}, map(_entry, plan.results))
        for index, job in enumerate(jobs):
            name = Path(job.label).stem
            started, finished = time.monotonic(), job.is_finished()
            with naming(f"the step {name}"):
                job.run(upcoming=jobs[index + 1 :])
            outcome = "already done" if finished else f"{time.monotonic() - started:.1f} s"
            announce(f"[{index + 1}/{len(jobs)}] {name}: {outcome}")
        findings = gather(folder)
        headlines = write_report(findings, folder)
    summary = {"report": folder / PAGE, "stores": folder / STORES}
    return attrs.evolve(
        findings, summary=summary | {"headlines": list(map(attrs.asdict, headlines))}
    )


def _entry(result: Planned) -> dict[str, Any]:
    return attrs.asdict(result, filter=lambda field, _: field.name != "job") | {
        "store": f"{STORES}/{Path(result.job.label).name}",
        "fingerprint": result.job.fingerprint,
    }


def _check_folder(folder: Path) -> None:
    check_destination(folder)
    if not is_study(folder):
        for name in (INDEX, STORES, SUPERSEDED):
            if (folder / name).exists():
                raise RelamError(
                    f"{folder / name} exists, and no study of relam's wrote it. Choose another "
                    "folder with -o."
                )


def _rearrange(folder: Path, jobs: Sequence[Job]) -> None:
    """Set aside the results of other settings, and bring back any that are wanted again."""
    wanted = {job.fingerprint: folder / STORES / Path(job.label).name for job in jobs}
    given = {
        result.path.resolve()
        for job in jobs
        for result in job.inputs.values()
        if result.path and not isinstance(result, Job)
    }
    for store in study_stores(folder):
        if store.resolve() in given:
            continue
        try:
            fingerprint = read_attributes(store)["fingerprint"]
            read_manifest(store)
        except DamagedStoreError:
            announce(f"{store} is damaged, and is set aside.")
            fingerprint = "damaged"
        except RelamError:
            continue
        if wanted.get(fingerprint) != store:
            _set_aside(store, folder / SUPERSEDED / f"{fingerprint}.zarr")
    for fingerprint, store in wanted.items():
        kept = folder / SUPERSEDED / f"{fingerprint}.zarr"
        if not store.exists():
            with suppress(RelamError):
                read_manifest(kept)
                store.parent.mkdir(exist_ok=True)
                shutil.move(kept, store)


def _set_aside(store: Path, place: Path) -> None:
    place.parent.mkdir(exist_ok=True)
    while place.exists():
        place = place.with_stem(f"{place.stem}_")
    shutil.move(store, place)
