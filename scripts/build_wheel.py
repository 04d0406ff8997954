"""Builds the wheel to publish, with the audit's shim ready for glibc 2.17 on both machines.

python -m scripts.build_wheel [FOLDER]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from triage.audit.build import STRICT, compile_shim, ready_built

ROOT = Path(__file__).resolve().parents[1]
MACHINES = ("x86_64", "aarch64")
PACKAGED = ("triage", "grammars", "pyproject.toml", "README.md", "LICENSE")


def build_wheel(destination: Path) -> None:
    """It works on a copy, since a library left in the checkout would hide changes to its source."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in PACKAGED:
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, Path(scratch, name))
        for machine in MACHINES:
            zig = [sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}-linux-gnu.2.17"]
            library = scratch / ready_built(machine).relative_to(ROOT)
            compile_shim(zig, library, [*STRICT, "-s"])
        wheel = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", destination]
        subprocess.run([*wheel, scratch], check=True)


if __name__ == "__main__":
    build_wheel(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist")
