import os

from hypothesis import Phase, settings

from tests.browsing import browser, show  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)
settings.load_profile("seeded")

os.environ["DEBUGINFOD_URLS"] = ""
for name in ("GITHUB_STEP_SUMMARY", "TRIAGE_DEBUG", "RANK", "NO_COLOR", "PYTHONUNBUFFERED"):
    os.environ.pop(name, None)
