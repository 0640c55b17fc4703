"""The tiers, which docs/testing.md describes, and an empty folder for each test."""

import os

import pytest

pytest.register_assert_rewrite("harness")

TIERS = ["quick", "usual", "full", "never"]
ABOVE_THE_TIER = "it is in a higher tier"
NOT_SANITIZED = "run only without the sanitizers"


def tier_of(item):
    """The highest that the markers of its case, its function and its module name."""
    marks = list(item.iter_markers("tier"))
    tier = max((mark.args[0] for mark in marks if mark.args), key=TIERS.index, default="usual")
    if os.environ.get("RT_SANITIZE") != "ON":
        return tier
    sanitized = [mark.kwargs.get("sanitized", tier) for mark in marks]
    return "never" if tier == "full" else max([tier, *sanitized], key=TIERS.index)


def pytest_collection_modifyitems(items):
    for item in items:
        tier = tier_of(item)
        if TIERS.index(tier) > TIERS.index(os.environ.get("RT_TIER", "usual")):
            reason = NOT_SANITIZED if tier == "never" else ABOVE_THE_TIER
            item.add_marker(pytest.mark.skip(reason=reason), append=False)


def pytest_runtest_logreport(report):
    """Notes each skipped test for the summary that ends scripts/test."""
    if report.skipped and "RT_LEFT_OUT" in os.environ:
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason != ABOVE_THE_TIER:
            with open(os.environ["RT_LEFT_OUT"], "a") as notes:
                print(reason, report.nodeid, sep="\t", file=notes)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RT_PLUGIN_PATH", raising=False)
