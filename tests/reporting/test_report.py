import base64
import re
from pathlib import Path

import attrs
import pytest

import relam
import toys
from relam import RelamError
from relam.core.registry import registry
from relam.reporting.content import Section


def read(page):
    return page.read_text(encoding="utf-8")


def test_a_folder_of_stores_gets_a_self_contained_report_with_scores_and_lifetimes():
    relam.simulate("countdown", n=300, output="work/flow.zarr", settings={"breaks_above": 0.9})
    relam.sample("work/flow.zarr", horizon=5, settings={"transient": 0}, output="work/s.zarr")
    relam.train("xgboost", "work/s.zarr", settings={"trees": 5}, output="work/m.zarr")
    page = read(relam.report("work"))
    accuracy = float(relam.evaluate("work/m.zarr", "work/s.zarr")["accuracy"])
    decay = float(relam.lifetimes("work/flow.zarr")["mean_lifetime"])
    for expected in (f"{100 * accuracy:.1f} %", f"{decay:.4g}", "task is trivial", "diverged"):
        assert expected in page
    assert "mean_life 40" in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(link.startswith(("#", "data:image/png")) for link in links)
    embedded = {base64.b64decode(link.partition(",")[2]) for link in links if link[0] == "d"}
    figures = list(Path("work/figures").glob("*.png"))
    assert embedded == {path.read_bytes() for path in figures}
    assert len(figures) == 4
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in figures)


def test_users_text_stays_text():
    hostile = "<script>alert(1)</script>"

    class Hostile(toys.Countdown):
        def describe(self):
            axes = {"mode": ("left", hostile, r"$\broken{$")}
            return attrs.evolve(super().describe(), title=hostile, axes=axes)

    samples = relam.sample(Hostile(), horizon=5, n=200, settings={"transient": 0})
    explanation = relam.explain(relam.train("linear", samples), samples)
    page = read(relam.report({f"../{hostile}": explanation}, output="out"))
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_a_new_report_replaces_only_relams_own_files():
    flow = relam.simulate("wave", n=1, output="flow.zarr")
    folder = relam.report("flow.zarr").parent
    assert folder.name == "flow-report"
    (folder / "figures/mine-trajectory.png").write_text("mine")
    relam.report({"other": flow}, output=folder)
    assert sorted(path.name for path in (folder / "figures").iterdir()) == [
        "mine-trajectory.png",
        "other-trajectory.pdf",
        "other-trajectory.png",
    ]
    with (folder / "figures/other-trajectory.pdf").open("ab") as edited:
        edited.write(b"mine")
    relam.report({"mine": flow}, output=folder)
    files = {path.name: path.read_bytes() for path in (folder / "figures").iterdir()}
    assert len(files) == 4
    assert sum("kept" in name and data.endswith(b"mine") for name, data in files.items()) == 2


def test_plugins_add_sections_and_a_failing_one_is_named():
    class Counting(relam.Reporter):
        def sections(self, findings):
            return [Section("Count", [f"There are {len(findings)} results."])]

    class Failing(relam.Reporter):
        def sections(self, findings):
            raise KeyError("oops")

    registry().adopt(Failing())
    registry().adopt(Counting())
    page = read(relam.report(relam.lifetimes(relam.simulate("countdown", n=50))))
    assert "There are 1 results." in page
    assert "The plugin failing failed" in page


def test_an_empty_folder_is_no_report():
    with pytest.raises(RelamError, match="no store or study"):
        relam.report(".")


def test_a_model_that_cannot_be_scored_is_named_and_the_rest_is_reported():
    samples = relam.sample("countdown", horizon=5, n=4, settings={"transient": 0}, duration=50)
    samples = samples.assign(test=samples["test"] & False, validation=samples["validation"] & False)
    page = read(relam.report({"few": samples, "tiny": relam.train("linear", samples)}))
    assert "tiny: The test split holds no samples" in page
