import gzip
import json
import os
import pty
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from samples.hang import DUMPS
from tests.support import TRIAGE, dump, eventually, first, gdb_dump, refusal, report, triage
from triage.capture.linux import procfs
from triage.parse import limits
from triage.rules import all_rules

HUNG = DUMPS / "lock-order.gdb.txt"


@pytest.mark.parametrize(
    ("name", "status"),
    [("lock-order", 1), ("crash", 1), ("lost-wakeup", 3), ("join-cycle.healthy", 0)],
)
def test_exit_status(name, status):
    assert triage(DUMPS / f"{name}.gdb.txt").returncode == status


def test_a_file_and_a_pipe_mean_the_same():
    assert (
        triage(HUNG).stdout
        == triage("analyze", "-", input=HUNG.read_text()).stdout
        == triage(input=HUNG.read_text()).stdout
    )


def test_fail_on_hazard():
    text = "Holding GIL before a blocking operation\n" + gdb_dump("poll < main")
    assert [triage(*flags, input=text).returncode for flags in ([], ["--fail-on", "hazard"])] == [
        0,
        1,
    ]


def test_saved_json_reports_the_same_again(tmp_path):
    before = triage(HUNG, "-o", tmp_path / "a.json", "-o", tmp_path / "a.html")
    after = triage(tmp_path / "a.json", "-o", tmp_path / "b.json", "-o", tmp_path / "b.html")
    assert (before.returncode, before.stdout) == (after.returncode, after.stdout)
    for suffix in ("json", "html"):
        assert (tmp_path / f"a.{suffix}").read_text() == (tmp_path / f"b.{suffix}").read_text()


def test_saved_json_as_people_pass_it_on():
    saved = triage(HUNG, "--format", "json").stdout
    pasted = f"```json\n{json.dumps(json.loads(saved), indent=2, sort_keys=True)}\n```\n"
    assert triage(input=pasted).stdout == triage(HUNG).stdout


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "is empty. Capture one with: gdb -p PID"),
        (b"it hangs, please help", "holds no backtrace. Capture one with"),
        (b"\x7fELF\x02\x01", "use `triage core"),
        (b"\x89PNG" + bytes(range(256)), "is binary"),
        (gzip.compress(b"#0 x" * 99, mtime=0)[:20], "damaged gzip"),
        (b'{"schema": 1, "verdict": "dead', "truncated or damaged"),
        (b'{"schema": 1, "verdict": "crash", "processes": [{}, {"rank": 1}]}', "damaged"),
        (
            b'{"schema": 1, "verdict": "crash", "processes": [{"threads": [{"uses": [{"key": "1:a", "role": "holds", "frame": 9}]}]}]}',
            "damaged",
        ),
        (b'{"schema": 2, "verdict": 5}', "schema 2"),
        (
            b'{"schema": 1, "verdict": "crash", "groups": [{"threads": [{"process": 3, "thread": 0}], "state": "idle", "doing": ""}]}',
            "damaged",
        ),
    ],
)
def test_bad_input_gets_one_message(tmp_path, content, expected):
    (path := tmp_path / "input").write_bytes(content)
    assert expected in refusal(path)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (
            lambda: gzip.compress(b"x" * (1 << 20)) * 2000,
            "unpacked, is over the size limit of 256 MiB",
        ),
        (lambda: b"\n" * (limits.MOST_LINES + 1), "limit of 4,000,000 lines"),
        (lambda: b"x" * (limits.LONGEST_LINE + 1), "length limit of 8 MiB"),
        (lambda: b"#0  0x10 in f" + b"<" * (limits.DEEPEST_NESTING + 1), "nesting limit of 20,000"),
    ],
)
def test_input_past_a_limit_is_refused_by_name(tmp_path, make, expected):
    (path := tmp_path / "input").write_bytes(make())
    assert expected in refusal(path, preexec_fn=cap_memory)


@pytest.mark.parametrize(
    "text",
    [
        '#0  0x10 in f (s="' + "a" * 5_000_000 + '") at a.c:1',
        "#0  0x10 in f" + "<" * 10_000 + ">" * 10_000 + " ()",
        "#0  0x10 in f (a=" + "(" * 10_000,
        '#0  0x10 in f (a="' + '\\"' * 10_000,
        "".join(f"#{n}  0x20 in f (n={n}) at a.c:2\n" for n in range(100_000)),
    ],
    ids=["long line", "templates", "parentheses", "quotes", "recursion"],
)
def test_extreme_input_under_the_limits_is_read(tmp_path, text):
    found = report("-o", tmp_path / "r.html", input=text, preexec_fn=cap_memory)
    assert found["processes"][0]["threads"][0]["frames"][0]["function"].startswith("f")


def test_an_output_never_replaces_an_input(tmp_path):
    (path := tmp_path / "dump.txt").write_text(dump("lock-order.gdb"))
    (link := tmp_path / "link.txt").symlink_to(path)
    assert "is an input" in refusal(path, "-o", link)
    assert "is an input" in refusal(tmp_path, "-o", path)
    with path.open() as file:
        assert "is an input" in refusal("-o", path, stdin=file)
    assert path.read_text() == dump("lock-order.gdb")


def test_an_output_is_whole_or_untouched_and_the_report_is_still_printed(tmp_path):
    (path := tmp_path / "old.html").write_text("old")
    done = triage(
        HUNG,
        "-o",
        path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (done.returncode, done.stdout.split()[0]) == (2, "DEADLOCK")
    assert "Cannot write" in done.stderr
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("old.html", "old")]


def test_mistaken_arguments(tmp_path):
    assert "End it in .html" in refusal(HUNG, "-o", tmp_path / "report.pdf")
    assert "No such file" in refusal(tmp_path / "absent.txt")
    assert "no rule" in refusal("explain", "nonsense")


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_a_full_disk(option):
    with Path("/dev/full").open("w") as full:
        done = triage(option, capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and "No space left" in done.stderr


def test_the_programs_own_modules_do_not_replace_ours(tmp_path):
    (tmp_path / "typer.py").write_text("raise SystemExit('shadowed')")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = triage("run", "--", "printenv", "PYTHONPATH", env=environment)
    assert (done.returncode, done.stdout) == (0, f"{tmp_path}\n")


def test_a_file_of_a_later_release():
    saved = triage(DUMPS / "lock-order.gdb.txt", "--format", "json").stdout
    assert triage(input='{"added":[1],' + saved[1:]).returncode == 1
    assert "upgrade triage" in refusal(input=saved.replace('"kind":"mutex"', '"kind":"new"'))


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    assert "cut short" in refusal(HUNG, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)


def test_ctrl_c():
    with subprocess.Popen(
        TRIAGE,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert eventually(lambda: "pipe" in procfs.text(f"/proc/{process.pid}/wchan"))
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "triage: Interrupted.\n")


def test_colour_only_on_a_terminal():
    ours, theirs = pty.openpty()
    triage(HUNG, capture_output=False, stdout=theirs, env={**os.environ, "TERM": "xterm"})
    assert os.read(ours, 100).startswith(b"\x1b[1;31mDEADLOCK")
    assert "\x1b" not in triage(HUNG).stdout


def test_help_version_completion_and_explain():
    assert "triage attach PID" in triage("--help").stdout
    assert triage("--version").stdout.startswith("triage 0.")
    words = {"_TRIAGE_COMPLETE": "complete_bash", "COMP_WORDS": "triage att", "COMP_CWORD": "1"}
    assert triage(env={**os.environ, **words}).stdout.split() == ["attach"]
    assert triage("explain").stdout.count("\n") == len(all_rules())
    assert "gil_scoped_release" in triage("explain", "gil-held-wait").stdout


def test_other_systems_read_dumps_and_get_the_lldb_command():
    script = "import sys, triage.cli.commands; sys.platform = 'darwin'; sys.modules['triage.capture'] = None; triage.cli.main()"

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True
        )

    assert "lldb -p 7 --batch -o 'bt all' | triage" in run("attach", "7").stderr
    assert first(json.loads(run(str(HUNG), "--format", "json").stdout)) == ("lock-order", "likely")
