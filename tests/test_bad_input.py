"""Damaged and odd input gets a result or one clear line, never an internal error."""

import os
import sys
from random import Random

from samples.hang import command, running
from tests.cores import DamagedCore
from tests.support import dump, gdb_dump, refusal, report, triage


def test_a_file_name_that_is_not_utf8(tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text(dump("lock-order.gdb"))
    found = report(path)
    assert (found["verdict"], found["processes"][0]["input"][-8:]) == ("deadlock", "caf?.txt")
    assert report(path, "--redact", "-o", tmp_path / "r.html")["verdict"] == "deadlock"


def test_a_deeply_nested_catalogue(tmp_path):
    (path := tmp_path / "deep.toml").write_text("frames = " + "[" * 5000 + "]" * 5000)
    assert "nested too deeply" in refusal("--catalogue", path, input=dump("lock-order.gdb"))


def test_a_core_with_damaged_headers_and_notes(tmp_path):
    core, chance = DamagedCore(tmp_path), Random(1)
    assert core.verdict(core.sound) == "deadlock"
    verdicts = set()
    for _ in range(40):
        data = bytearray(core.sound)
        for _ in range(chance.randint(1, 12)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 0x7F, 0xFF])
        verdicts.add(core.verdict(bytes(data)))
    assert verdicts >= {None, "deadlock"}


def test_redact_removes_a_home_folder_with_a_space():
    text = gdb_dump("sleep < login () at /home/Ada King/app/a.c:1 < main")
    printed = triage("--redact", "--format", "json", input=text).stdout
    assert "~/app/a.c" in printed and "King" not in printed


def test_redact_keeps_a_programs_name_but_not_a_rewritten_one():
    title = "client=ada@example token=hunter2"
    script = f"open('/proc/self/comm', 'w').write({title!r}); print('ready', flush=True); import time; time.sleep(600)"
    with running([title, "-c", script], executable=os.path.realpath(sys.executable)) as process:
        assert "client=ada" in triage("attach", process.pid, "--format", "json").stdout
        assert "client=" not in triage("attach", process.pid, "--redact", "--format", "json").stdout
    with running(command("lock-order")) as process:
        assert report("attach", process.pid, "--redact")["processes"][0]["command"] == "lock_order"
