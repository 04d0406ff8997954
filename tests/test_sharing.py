"""A report shows no secret, no file that its target may not read, and no wrong name."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from samples.hang import PROGRAMS, running
from tests.cores import core_of
from tests.support import DATA, blamed_frames, first, gdb_dump, report, triage
from triage.masking import masked, masked_command

FORMS = ["txt", "md", "html", "json"]
UNPRIVILEGED = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def every_form(folder, *arguments, **options):
    files = [folder / f"report.{suffix}" for suffix in FORMS]
    triage(*arguments, *(f"-o{file}" for file in files), **options)
    return "".join(file.read_text() for file in files)


@pytest.mark.parametrize(
    "text",
    [
        'connect("postgres://app:CANARY@db/prod")',
        'get("https://api.test/v1?access_token=CANARY&page=2")',
        'headers = {"Authorization": "Bearer CANARYCANARYCANARY"}',
        'login(user, password="CANARY")',
        "API_KEY = 'CANARY'",
        'password=0x7ffd1000 "CANARY"',
        'connect("host=db password=CANARY")',
        'push("ghp_CANARYCANARYCANARY")',
    ],
)
def test_a_secret_in_code_is_masked(text):
    assert "CANARY" not in masked(text) and "***" in masked(text)


@pytest.mark.parametrize(
    "text", ["token = next(tokens)", "with self.token_lock:", "login(password=password)"]
)
def test_code_that_only_names_a_secret_is_kept(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("train.py --api-key=CANARY --epochs 3", "train.py --api-key=*** --epochs 3"),
        ("app --password CANARY -v", "app --password *** -v"),
        ("mysql -u app -pCANARY shop", "mysql -u app -p*** shop"),
        ("env HF_TOKEN=CANARY python a.py", "env HF_TOKEN=*** python a.py"),
        ("serve -p 80 --port=80", "serve -p 80 --port=80"),
    ],
)
def test_a_command_line_keeps_all_but_its_secrets(command, kept):
    assert masked_command(command) == kept


def test_a_live_process_leaks_nothing(tmp_path):
    (script := tmp_path / "app.py").write_text(
        "import threading\nlock = threading.Lock()\n"
        "def connect(dsn): lock.acquire()\n"
        "def work(): connect('postgres://app:CANARYsource@db/prod')\n"
        "with lock:\n"
        "    worker = threading.Thread(target=work, name='https://a:CANARY' + 'name@host/')\n"
        "    worker.start(); print('ready', flush=True); worker.join()\n"
    )
    with running([sys.executable, script, "--password=CANARYargv"]) as process:
        printed = every_form(tmp_path, "attach", process.pid)
    assert "postgres://app:***@db/prod" in printed and "CANARY" not in printed


def test_a_dump_leaks_no_argument(tmp_path):
    text = gdb_dump('pause < login (user=0x10 "ada", password=0x20 "CANARY") < main')
    printed = every_form(tmp_path, input=text)
    assert "ada" in printed and "CANARY" not in printed


def test_an_old_saved_file_leaks_nothing(tmp_path):
    saved = json.loads(next((DATA / "saved").rglob("*.json")).read_text())
    saved["processes"][0]["command"] = "app --token=CANARY"
    saved["summary"] += " It runs `app --token=CANARY`."
    printed = every_form(tmp_path, input=json.dumps(saved))
    assert "--token=***" in printed and "CANARY" not in printed


def test_redact_drops_log_text_that_was_read_as_a_frame(tmp_path):
    log = "12:00 request #3 0x7f3a2c001b20 ada@example.test\n"
    log += "12:00 request #4 0x7f3a2c001b20 postgres://db.test/CANARY\n"
    printed = every_form(tmp_path, "--redact", input=log + gdb_dump("pause < main"))
    assert "ada@" not in printed and "CANARY" not in printed


@pytest.mark.root
@pytest.mark.parametrize("command", ["attach", "core"])
@pytest.mark.parametrize(("mode", "is_shown"), [(0o600, False), (0o644, True)])
def test_a_file_that_the_target_names_is_opened_with_its_rights(command, mode, is_shown):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (named := folder / "settings").write_text("CANARY\n")
        named.chmod(mode)
        script = "import threading; lock = threading.Lock(); lock.acquire(); print('ready'); "
        script += f"exec(compile('lock.acquire()', '{named}', 'exec'))"
        with running([*UNPRIVILEGED, "/usr/bin/python3", "-uc", script], cwd=folder) as process:
            target = process.pid if command == "attach" else core_of(process, folder)
            assert ("CANARY" in every_form(folder, command, target)) == is_shown


@pytest.fixture
def built(tmp_path):
    for name in ("lock_order.c", "sample.h"):
        shutil.copy(PROGRAMS / name, tmp_path)

    def build(*flags):
        compiler = ["gcc", "-g", "-pthread", tmp_path / "lock_order.c", *flags]
        subprocess.run([*compiler, "-o", tmp_path / "app"], check=True)
        return tmp_path / "app"

    return build


@pytest.mark.parametrize("linking", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_a_core_takes_no_name_from_a_rebuilt_program(tmp_path, built, linking):
    with running([built(linking)]) as process:
        core = core_of(process, tmp_path)
    assert "compact" in triage("core", core).stdout
    built(linking, "-O2", "-Dcompact=never_ran")
    found = report("core", core)
    assert first(found)[0] == "lock-order" and "never_ran" not in json.dumps(found)
    warning, advice = found["warnings"]
    assert "is not the build that the core was made of" in warning and "--exe" in advice


def test_a_source_that_is_newer_than_its_program_is_not_shown(tmp_path, built):
    with running([built()]) as process:
        source = tmp_path / "lock_order.c"
        source.write_text("/* edited */\n" * 3 + source.read_text())
        os.utime(source, (time.time() + 60,) * 2)
        found = report("attach", process.pid)
    assert not any(frame["source"] for frame in blamed_frames(found))
    assert "No lines of lock_order.c were read" in found["warnings"][0]


@pytest.mark.parametrize(("added", "is_shown"), [("", True), ("# edited\n\n", False)])
def test_python_that_was_saved_again_is_shown_if_it_still_fits(tmp_path, added, is_shown):
    script = Path(shutil.copy(PROGRAMS / "python_lock.py", tmp_path))
    with running([sys.executable, script, "Lock"]) as process:
        script.write_text(added + script.read_text())
        found = report("attach", process.pid)
    own = [frame for frame in blamed_frames(found) if frame["file"] == str(script)]
    assert first(found) == ("python-lock", "proven")
    assert {bool(frame["source"]) for frame in own} == {is_shown}
