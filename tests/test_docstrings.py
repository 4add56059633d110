import doctest
import importlib
from pathlib import Path

import pytest

import relam
import relam_plugins

MODULES = [
    ".".join(path.relative_to(root.parent).with_suffix("").parts)
    for root in (Path(package.__file__).parent for package in (relam, relam_plugins))
    for path in sorted(root.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_docstrings_run(name):
    result = doctest.testmod(importlib.import_module(name))
    assert result.attempted
    assert not result.failed


def test_every_public_name_loads():
    assert all(getattr(relam, name) is not None for name in relam.__all__)
