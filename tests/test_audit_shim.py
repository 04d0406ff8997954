"""The shim changes nothing in a program, has bounded memory, and is sound C."""

import os
import random
import re
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.build_wheel import build_wheel
from tests import runtimes
from tests.auditing import (
    NATIVE_HAZARDS,
    PYTHON_HAZARDS,
    SCENES,
    audited,
    built,
    native_scenes,
    observer,
    python_scenes,
    with_shim,
)
from triage import catalogue
from triage.audit.build import FLAGS, SOURCES, STRICT
from triage.audit.diagnosis import diagnose_audit
from triage.audit.preload import Audit, Audits
from triage.audit.records import Records
from triage.names import AUDIT_SHIM

AMID = [("amid", "lock-order")]
PYTHON_OBSERVER = """
import sys, threading, queue
lock = threading.Lock()
print(type(lock), type(lock).acquire, "gc" in sys.modules, sys.gettrace(), sys.getprofile())
for call in (lock.release, lambda: lock.acquire(False, 1), lambda: lock.acquire(timeout="x"),
             threading.RLock().release, queue.SimpleQueue().get_nowait):
    try: call()
    except Exception as error: print(repr(error))
from concurrent.futures import Future
import weakref
future = Future(); future.set_exception(ValueError()); reference = weakref.ref(future)
try: future.result()
except ValueError: del future
print(reference())
print(lock.acquire(), lock.acquire(timeout=0.01), lock.locked(), sys.getrefcount(lock))
"""


def unaudited(*command):
    return subprocess.run(command, capture_output=True, text=True)


def seen_by(done):
    return done.returncode, done.stdout, done.stderr


def test_a_program_sees_no_difference():
    for command in ([observer()], [sys.executable, "-S", "-c", PYTHON_OBSERVER]):
        found = audited(*command)
        assert seen_by(found.done) == seen_by(unaudited(*command))
        assert (found.diagnosis, found.said) == (None, [])
    assert "dlopen: 1" in unaudited(observer()).stdout


def test_a_static_that_calls_itself_still_aborts(tmp_path):
    (tmp_path / "a.cpp").write_text(
        "int f() { static int v = f(); return v; }\nint main() { f(); }"
    )
    subprocess.run(["g++", "a.cpp"], cwd=tmp_path, check=True)
    assert "recursive_init_error" in audited(tmp_path / "a.out").done.stderr


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("restarts_after_fork.c", []),
        ("own_allocator.c", ["-rdynamic", "-Wl,--no-as-needed", "-lgcc_s"]),
        ("shared_static.cpp", ["-fsanitize=thread"]),
    ],
)
def test_an_unusual_program_is_unharmed(source, flags):
    # ThreadSanitizer's shadow memory cannot live with the widest address randomisation.
    found = audited("setarch", "-R", built(source, *flags))
    assert (seen_by(found.done), found.diagnosis) == ((0, "", ""), None)


def test_a_program_that_embeds_python_keeps_ctrl_c_and_may_unload_it():
    home = Path(runtimes.python("3.13")).parents[1]
    found = audited(built("embeds.c"), home / "lib/libpython3.13.so")
    assert seen_by(found.done) == (0, "", "")


def test_a_limit_on_file_sizes_kills_nothing():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    found = audited(built("churn.c"), "inner", "2", preexec_fn=limit)
    assert (found.hazards, "stopped early" in found.said[0]) == ([], True)


def records_of(*command, keep):
    with Audit(Audits(locks=True, gil=False), None) as audit:
        environment = audit.environment(os.environ)
        subprocess.run(command, env=environment, check=True)
        return keep(min(Path(environment["TRIAGE_AUDIT_FOLDER"]).iterdir()))


@pytest.mark.parametrize(("kind", "count"), [("inner", 50_000), ("outer", 50_000)])
def test_dead_locks_are_reclaimed(kind, count):
    def used(rounds):
        return records_of(
            built("churn.c"), kind, str(rounds), keep=lambda f: len(Records(f).requests)
        )

    assert used(20 * count) < 1.5 * used(2 * count)


@pytest.mark.parametrize(
    ("kind", "count", "is_thinned"),
    [("inner", 10**6, False), ("outer", 10**6, True), ("threads", 20_000, True)],
)
def test_a_hazard_outlasts_the_sweeps(kind, count, is_thinned):
    found = audited(built("churn.c"), kind, str(count))
    assert found.hazards == AMID, found.said
    assert ["only examples" in each for each in found.diagnosis.warnings] == [True] * is_thinned


def test_past_its_limit_it_says_so():
    found = audited(built("churn.c"), "kept", "300000")
    assert found.hazards == AMID, found.said
    assert "limit of 262,144 locks" in found.diagnosis.warnings[0]


def test_damaged_records_give_no_traceback(tmp_path):
    def extents(path):
        with path.open("rb") as file:
            start, found = 0, []
            while start < path.stat().st_size:
                try:
                    start = os.lseek(file.fileno(), start, os.SEEK_DATA)
                except OSError:
                    break
                end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
                found.append((start, os.pread(file.fileno(), end - start, start).rstrip(b"\0")))
                start = end
            return [each for each in found if each[1]]

    whole, chance, known = (
        records_of(*native_scenes(), keep=extents),
        random.Random(1),
        catalogue.load(),
    )
    found = 0
    for _ in range(6):
        with (tmp_path / "1.0").open("wb") as file:
            for start, data in whole:
                damaged = bytearray(data)
                for _ in range(len(data) // 100):
                    damaged[chance.randrange(len(data))] = chance.choice([0, 1, 9, 255])
                os.pwrite(file.fileno(), damaged, start)
        found += diagnose_audit(tmp_path, True, [], known)[0] is not None
    assert found, "the damage should leave some hazards to report"


def test_under_the_sanitizers(tmp_path):
    """AddressSanitizer calls dlsym before its shadow memory exists, so that way in goes without."""
    sources = sorted(SOURCES.glob("*.c"))
    early = [each for each in sources if each.name in ("symbols.c", "loader.c")]
    checks = ["-g", "-fno-sanitize-recover=all"]
    for files, sanitizers in (
        (early, "undefined"),
        (set(sources) - set(early), "address,undefined"),
    ):
        command = ["gcc", *FLAGS, *STRICT, *checks, f"-fsanitize={sanitizers}", "-c", *files]
        subprocess.run(command, cwd=tmp_path, check=True)
    link = [
        "gcc",
        "-shared",
        "-fsanitize=address,undefined",
        *tmp_path.glob("*.o"),
        "-o",
        AUDIT_SHIM,
    ]
    subprocess.run(link, cwd=tmp_path, check=True)
    runtime = unaudited("gcc", "-print-file-name=libasan.so").stdout.strip()

    def checked(environment):
        options = f"{environment['ASAN_OPTIONS']}:detect_leaks=0"
        return {**with_shim(tmp_path / AUDIT_SHIM, runtime)(environment), "ASAN_OPTIONS": options}

    assert audited(*native_scenes(), adjust=checked).hazards == sorted(NATIVE_HAZARDS.items())
    assert audited(built("churn.c"), "outer", "100000", adjust=checked).hazards == AMID
    in_python = audited(*python_scenes(runtimes.python("3.11")), adjust=checked)
    assert in_python.hazards == sorted(PYTHON_HAZARDS.items())


def test_the_wheel_has_it_ready_for_glibc_2_17(tmp_path):
    build_wheel(tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    shims = tmp_path / "site/triage/audit/shim"
    for machine, name in (("x86_64", "X86-64"), ("aarch64", "AArch64")):
        facts = unaudited("readelf", "-hV", shims / f"{machine}.so").stdout
        assert name in facts and max(map(int, re.findall(r"GLIBC_2\.(\d+)", facts))) <= 17

    (shim := tmp_path / AUDIT_SHIM).write_bytes((shims / "x86_64.so").read_bytes())
    assert audited(*native_scenes(), adjust=with_shim(shim)).hazards == sorted(
        NATIVE_HAZARDS.items()
    )
    assert seen_by(audited(observer(), adjust=with_shim(shim)).done) == seen_by(
        unaudited(observer())
    )
    for glibc in ("2.17", "2.28", "trixie"):
        program = runtimes.with_glibc(SCENES / "churn.c", glibc)
        assert audited(program, "threads", "10", adjust=with_shim(shim)).hazards == AMID

    # No compiler is in reach.
    environment = {
        "PYTHONPATH": str(tmp_path / "site"),
        "XDG_CACHE_HOME": str(tmp_path),
        "PATH": "",
    }
    command = [
        sys.executable,
        "-m",
        "triage",
        "run",
        "--audit-locks",
        "--",
        built("churn.c"),
        "inner",
        "2",
    ]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, "amid_first" in done.stderr) == (0, True)
