"""What differs when triage runs as the one file that `scripts/build-binary` makes.

PyInstaller's launcher unpacks that file, and runs triage as its child.
"""

import os
import sys

IS_ONE_FILE: bool = getattr(sys, "frozen", False)


def own_command() -> list[str]:
    return [sys.executable] if IS_ONE_FILE else [sys.executable, "-P", "-m", "triage"]


def restore_environment() -> None:
    """The programs that we start must not load our libraries in place of their own."""
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    os.environ.pop("LD_LIBRARY_PATH", None)
    if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
        os.environ["LD_LIBRARY_PATH"] = original
