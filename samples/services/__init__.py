"""Services that hang, on real packages, and the databases that they need.

python -m samples.services servers gunicorn_threads [healthy]    # prints a pid to attach to
"""

import hashlib
import subprocess
import sys
from pathlib import Path

from tests.runtimes import made_once, python

HERE = Path(__file__).parent
PYTHONS = {"old": "3.11", "current": "3.13"}


def interpreter(release):
    """A Python with the packages of old.txt or current.txt."""
    requirements = HERE / f"{release}.txt"

    def install(folder):
        base = python(PYTHONS[release])
        subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install"]
        subprocess.run([*pip, "-qq", "--no-compile", "-r", requirements], check=True)

    digest = hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]
    return made_once(f"services-{digest}", install) / "bin/python"


def command(file, scene, healthy=False, release="current"):
    return [interpreter(release), HERE / f"{file}.py", scene, *["healthy"] * healthy]
