"""A pytest plug-in: `slow` tests need CULET_FULL=1, and with CULET_CI=1 most skips are failures."""

import os

import pytest

from scripts.skips import is_allowed_in_ci


def pytest_collection_modifyitems(items):
    if os.environ.get("CULET_FULL") == "1":
        return
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip(reason="slow: run ./test --full"))


def fail_forbidden_skip(report):
    if os.environ.get("CULET_CI") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not is_allowed_in_ci(reason):
            report.outcome = "failed"
            report.longrepr = f"CI must supply what this test lacks: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_forbidden_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_forbidden_skip((yield))
