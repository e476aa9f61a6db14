"""A pytest plugin. Under CI=true a test or module that skips or is expected to fail has failed."""

import os

import pytest


def forbid_skip(report):
    if report.skipped and os.environ.get("CI") == "true":
        # pytest counts no report that has this attribute as a failure.
        expected_to_fail = vars(report).pop("wasxfail", None)
        reason = report.longrepr[2] if expected_to_fail is None else f"xfail: {expected_to_fail}"
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, so this one may not skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return forbid_skip((yield))
