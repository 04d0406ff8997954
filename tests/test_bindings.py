"""Real hangs in extensions: the names that their authors wrote, and each tool's own fix."""

import os
import subprocess
import sys

import pytest

from samples.hang import command, running
from tests.extensions import extension
from tests.support import blamed_frames, first, opening, report

RELEASES = {"cython": "with nogil:", "nanobind": "nb::gil_scoped_release", "pyo3": "Python::detach"}


def hung(tool, folder):
    script = f"from by_{tool} import Pool\nprint('ready', flush=True)\nPool().drain_all(int)"
    with running([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": folder}) as app:
        return report("attach", app.pid)


@pytest.mark.parametrize("tool", RELEASES)
def test_the_gil_is_released_at_the_binding(tool):
    found = hung(tool, extension(tool).parent)
    assert first(found) == ("gil-held-wait", "proven")
    place, _, advice = opening(found)["fix"].partition(", ")
    assert place.endswith("drain_all") and RELEASES[tool] in advice


@pytest.mark.parametrize("tool", RELEASES)
def test_a_stripped_binding_has_the_name_that_python_calls_it_by(tool, tmp_path):
    subprocess.run(["strip", extension(tool), "-o", tmp_path / f"by_{tool}.so"], check=True)
    fix = opening(hung(tool, tmp_path))["fix"]
    assert fix.startswith("in drain_all, ") and RELEASES[tool] in fix


def test_a_cython_frame_has_its_line_of_the_pyx_file():
    frames = blamed_frames(hung("cython", extension("cython").parent))
    shown = {(frame["file"], frame["line"], frame["source"]) for frame in frames}
    assert ("by_cython.pyx", 14, "pthread_join(worker, NULL)") in shown


def test_pybind11():
    with running(command("gil-held-wait")) as process:
        assert "py::gil_scoped_release" in opening(report("attach", process.pid))["fix"]
