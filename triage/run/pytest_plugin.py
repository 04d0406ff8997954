"""The options of the pytest plugin. Every pytest loads this, of any version, so it does little."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("triage", "deadlock triage")
    group.addoption(
        "--triage-timeout", type=float, metavar="SECONDS",
        help="Report a deadlock at once, and diagnose and end a test that runs for this long.",
    )  # fmt: skip
    group.addoption(
        "--triage-kill-on-deadlock", action="store_true",
        help="End a test as soon as a deadlock holds it up, before its timeout.",
    )  # fmt: skip
    group.addoption(
        "--triage-stop", action="store_true",
        help="Stop threads briefly, for frames that cannot be had otherwise.",
    )  # fmt: skip
    group.addoption(
        "--triage-redact", action="store_true",
        help="Remove argument values, home folders and host names from the reports.",
    )  # fmt: skip
    group.addoption(
        "--triage-audit-locks", action="store_true",
        help="Predict deadlocks from the tests that pass, and fail the run if there is one.",
    )  # fmt: skip
    group.addoption(
        "--triage-accept", metavar="FILE",
        help="Functions or signatures that the audit may pass, one a line.",
    )  # fmt: skip
    group.addoption(
        "--triage-dir", default="triage-reports", metavar="DIR",
        help="Where the reports go (default: triage-reports).",
    )  # fmt: skip


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # the newer `wrapper` needs pluggy 1.1
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, None]:
    """Before pytest captures the output, and before a conftest can start a thread."""
    if early_config.known_args_namespace.triage_audit_locks:
        from triage.run.pytest_audit import restart_under_audit

        restart_under_audit(early_config)
    if os.getpid() == 1 and early_config.known_args_namespace.triage_timeout:
        from triage.run.first_process import continue_as_child

        continue_as_child()
    yield


def pytest_configure(config: pytest.Config) -> None:
    if timeout := config.getoption("triage_timeout"):
        if sys.platform != "linux":
            raise pytest.UsageError("--triage-timeout needs Linux.")
        if not 0 < timeout < float("inf"):
            raise pytest.UsageError("--triage-timeout needs a positive number of seconds.")
        from triage.run.pytest_hooks import RunOnce, Watched

        config.pluginmanager.register(Watched(config, timeout), "triage-watched")
        if hasattr(config, "workerinput"):
            config.pluginmanager.register(RunOnce(config), "triage-run-once")
