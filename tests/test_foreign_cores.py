"""Cores whose files are not where the process had them."""

import gzip
import lzma
import os
import resource
import shutil
import signal
import subprocess

import lz4.frame
import pytest

from samples.hang import PROGRAMS, compiled, running
from tests import runtimes
from tests.cores import core_of
from tests.support import DATA, blamed_frames, first, refusal, report
from triage.capture.core import reader
from triage.capture.core.files import CoreFiles, Search
from triage.capture.core.unpacking import zstd
from triage.capture.elf.builds import FIRST_PAGE, build_id
from triage.model.snapshot import Reading
from triage.pipeline.live import diagnose_core

HOLDS_A_LOCK = """
import threading
def load():
    import gil_mutex_module
with threading.Lock():
    load()
"""
IN_OBJECTS = """
import threading, time
stock, prices = threading.Lock(), threading.Lock()
def reprice(first, second):
    with first:
        time.sleep(0.2)
        with second:
            pass
threading.Thread(target=reprice, args=(stock, prices)).start()
print("ready", flush=True)
reprice(prices, stock)
"""


def dumped(arguments, folder):
    """The kernel's core; or gcore's under sudo, which forbids those."""
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    with running(arguments, settle=1, cwd=folder) as process:
        if most:
            resource.prlimit(process.pid, resource.RLIMIT_CORE, (most, most))
            process.send_signal(signal.SIGABRT)
            process.wait()
        else:
            core_of(process, folder)
    (core,) = folder.glob("core*")
    return core


def id_of(path):
    with path.open("rb") as file:
        return build_id(file.read(FIRST_PAGE))


@pytest.mark.root
def test_a_core_from_another_debian_release(tmp_path, monkeypatch):
    made_in, image = tmp_path / "root", tmp_path / "image"
    # Not copytree, which would read the image's devices.
    subprocess.run(["cp", "-a", runtimes.trixie(), made_in], check=True)
    headers = runtimes.python("3.13").replace("bin/python3", "include/python3.13")
    compiler = ["gcc", "-shared", "-fPIC", "-g", f"-I{headers}"]
    (made_in / "app").mkdir()
    module = made_in / "app/gil_mutex_module.so"
    shutil.copy(compiled(DATA / "gil_mutex_module.c", compiler, module.name), module)
    for name, script in {"extension": HOLDS_A_LOCK, "objects": IN_OBJECTS}.items():
        (made_in / f"app/{name}.py").write_text(script)
        python = ["chroot", made_in, "/usr/bin/python3.13", f"/app/{name}.py"]
        dumped(python, made_in).rename(tmp_path / name)
    made_in.rename(image)

    found = report("core", tmp_path / "extension", "--sysroot", image)
    assert (found["verdict"], first(found)[0]) == ("deadlock", "gil-lock-order")
    assert not found["warnings"]
    assert {"load", "refresh"} <= {frame["function"] for frame in blamed_frames(found)}
    found = report("core", tmp_path / "objects", "--sysroot", image)
    assert first(found)[0] == "python-lock" and found["verdict"] == "deadlock"
    assert "with second:" in {frame["source"] for frame in blamed_frames(found)}

    # As if the GIL's waiter had been caught between two of its timed waits.
    def reading(call, target, read=reader._reading):
        return Reading(None) if (seen := read(call, target)).kind == "gil" else seen

    monkeypatch.setattr(reader, "_reading", reading)
    awake = diagnose_core(tmp_path / "extension", None, image, (), "auto", ())
    assert (awake.verdict, awake.findings[0].rule) == ("deadlock", "gil-lock-order")

    wanted = id_of(module := image / "app/gil_mutex_module.so")
    module.unlink()
    found = report("core", tmp_path / "extension", "--sysroot", image)
    (warning,) = found["warnings"]
    assert warning.endswith(f"/app/{module.name} is missing, with the build id {wanted}.")
    assert first(found)[0] == "gil-lock-order"
    bare = report("core", tmp_path / "extension")
    assert bare["verdict"] != "no-deadlock"
    assert any(id_of(image / "usr/bin/python3.13") in each for each in bare["warnings"])


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    """A folder with a stripped program, its core, and its debug file under some other name."""
    folder = tmp_path_factory.mktemp("stripped")
    built = compiled(PROGRAMS / "lock_order.c", ["gcc", "-O1", "-g", "-pthread"])
    (folder / "symbols/v2").mkdir(parents=True)
    subprocess.run(["objcopy", "--only-keep-debug", built, folder / "symbols/v2/a.dbg"], check=True)
    subprocess.run(["strip", built, "-o", folder / "app"], check=True)
    dumped([folder / "app"], folder).rename(folder / "dump")
    return folder


@pytest.mark.parametrize("debugger", ["elfutils", "gdb", "lldb", None])
def test_debug_files_are_matched_by_build_id(stripped, debugger):
    def places(*more):
        options = {} if debugger else {"env": {**os.environ, "PATH": str(stripped / "symbols")}}
        found = report(
            "core", stripped / "dump", "--debugger", debugger or "auto", *more, **options
        )
        return {frame["function"] for frame in blamed_frames(found) if frame["line"]}

    assert {"insert", "compact"} <= places("--debug-dir", stripped / "symbols")
    assert "insert" not in places()


@pytest.mark.parametrize("library", [zstd, lz4.frame, lzma, gzip], ids=lambda each: each.__name__)
def test_a_compressed_core(stripped, tmp_path, library):
    options = {lzma: {"preset": 0}, gzip: {"compresslevel": 1}}.get(library, {})
    packed = library.compress((stripped / "dump").read_bytes(), **options)
    (tmp_path / "core").write_bytes(packed)
    assert first(report("core", tmp_path / "core")) == ("lock-order", "proven")
    (tmp_path / "core").write_bytes(packed[: len(packed) // 2])
    assert "truncated" in refusal("core", tmp_path / "core")


def test_a_link_in_an_image_leads_within_it(tmp_path):
    (tmp_path / "usr/lib").mkdir(parents=True)
    (tmp_path / "usr/lib/data").touch()
    (tmp_path / "lib").symlink_to("/usr/lib")
    (tmp_path / "out").symlink_to("/etc/passwd")
    files = CoreFiles(Search(sysroot=tmp_path), "/app", {})
    assert files.located("/lib/data") == str(tmp_path / "usr/lib/data")
    assert files.located("/out") is None


@pytest.mark.parametrize("may_download", [False, True])
def test_nothing_is_fetched_unless_the_user_has_asked(tmp_path, monkeypatch, may_download):
    (client := tmp_path / "debuginfod-find").write_text('#!/bin/sh\necho "/cache/$2/$1"')
    client.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = CoreFiles(Search(may_download=may_download), "/app", {}).debug_file("abcd")
    assert found == ("/cache/abcd/debuginfo" if may_download else None)


def test_a_sysroot_must_be_a_folder(stripped):
    assert "docker export" in refusal("core", stripped / "dump", "--sysroot", stripped / "app")
