"""`pytest --triage-timeout=SECONDS`. Every pytest loads this, of any version, so it does little."""

from __future__ import annotations

import sys

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("triage", "deadlock triage")
    group.addoption(
        "--triage-timeout", type=float, metavar="SECONDS",
        help="Diagnose and fail a test that deadlocks, or that runs for longer than this.",
    )  # fmt: skip
    group.addoption(
        "--triage-dir", default="triage-reports", metavar="DIR",
        help="Where the reports of hung tests go (default: triage-reports).",
    )  # fmt: skip


def pytest_configure(config: pytest.Config) -> None:
    if timeout := config.getoption("triage_timeout"):
        if sys.platform != "linux":
            raise pytest.UsageError("--triage-timeout needs Linux.")
        from triage.watch.pytest_hooks import Watched

        config.pluginmanager.register(Watched(config, timeout), "triage-watched")
