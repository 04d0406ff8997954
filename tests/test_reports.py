import os
import socket

import pytest

from samples.hang import DUMPS, PROGRAMS
from tests.dumps.test_ranks import log, rank
from tests.support import DATA, diagnosed, dump, gdb_dump, sample_snapshot, triage
from triage import analyze
from triage.report import render
from triage.rules import all_rules

FORMS = ["text", "json", "markdown", "html"]


def rendered_sample(name):
    if name == "collective-straggler":
        return analyze(log("[rank{}]: ", rank(0, "barrier"), rank(1, None, "load_shard")))
    return diagnosed(
        sample_snapshot("pool-starvation-native" if name == "pool-starvation" else name)
    )


@pytest.mark.parametrize(
    ("name", "form"), [*((rule.name, "text") for rule in all_rules()), ("lock-order", "markdown")]
)
def test_rendered_output(name, form):
    """After a change that is meant, run with UPDATE_SNAPSHOTS=1 and read the diff."""
    path = DATA / "snapshots" / f"{name}.{'md' if form == 'markdown' else 'txt'}"
    text = render(rendered_sample(name), form)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text)
    assert any(line.endswith(f" {name}") for line in text.splitlines())
    assert text == path.read_text()


@pytest.mark.parametrize("name", [rule.name for rule in all_rules()])
def test_a_guess_reads_as_a_guess(name):
    diagnosis = rendered_sample(name)
    text = " ".join(render(diagnosis, "text").split())
    is_guess = bool(diagnosis.findings) and diagnosis.findings[0].confidence == "possible"
    assert ("If so, the fix is:" in text) == is_guess
    assert " may " in diagnosis.summary or not is_guess
    assert "For example:" in text or name == "gil-held-blocking"  # a hazard is told briefly


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("lock-order", "pthread_mutex_lock"),
        ("python-lock", "with "),
        ("mutex-reentry-rust", "let "),
    ],
)
def test_the_example_is_in_the_language_of_the_program(name, word):
    assert word in diagnosed(sample_snapshot(name)).findings[0].example


def test_the_all_clear_says_what_was_seen_and_what_to_do_next():
    text = render(analyze(gdb_dump("epoll_wait < main", "pthread_cond_wait < pack")), "text")
    assert "Every thread is idle" in text
    assert text.split("\n\n")[-1].startswith("If it still seems hung\n  triage attach")


def test_cause_and_fix_are_on_the_first_screen():
    screen = render(analyze(dump("gil-held-wait.gdb")), "text", width=80).splitlines()[:24]
    assert max(map(len, screen)) <= 80
    assert any(line.startswith("Fix:") for line in screen)


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_escape_codes_never_come_out(tmp_path, form):
    hostile = "a\x1b]0;title\x07\x1b[2Jb\x9b\u202e"
    saved = render(analyze(dump("lock-order.gdb")), "json").replace("insert", "a\\u001b[2J\\u009b")
    for text in (dump("lock-order.gdb").replace("insert", hostile), saved):
        printed = triage("--format", form, input=text).stdout
        assert "compact" in printed
        assert not set(printed) & set("\x1b\x07\x9b\u202e")


def test_markdown_keeps_a_dump_as_text():
    text = dump("lock-order.gdb").replace("insert", "x<img/src=y>[a]@team```")
    prose, *blocks = render(analyze(text), "markdown").split("````")
    assert "\\[a\\]" in prose
    assert not any(mark in prose for mark in ("<img", "@team", " ```"))
    assert len(blocks) % 2 == 0


@pytest.mark.parametrize("form", FORMS)
def test_redact(form):
    host = socket.gethostname()
    text = gdb_dump(
        f'__lll_lock_wait (futex=0x7654000) < login (user=0x1000 "hunter2") at /home/ada/{host}/a.c:1 < main'
    )
    text = "".join(f"node17: {line}\n" for line in text.splitlines()) + "#9  %% /Users/ada/secret\n"
    assert "hunter2" in triage("--format", "json", input=text).stdout
    printed = triage("--redact", "--format", form, input=text).stdout
    assert "login" in printed
    assert not [
        word for word in ("hunter2", "/ada", f"/{host}/", "node17", "7654000") if word in printed
    ]


def test_source_lines_come_only_from_the_named_folder(tmp_path):
    line = "pthread_mutex_lock(&journal_mutex);"
    text = dump("lock-order.gdb").replace("/opt/samples", str(PROGRAMS))
    assert line in triage(DUMPS / "lock-order.gdb.txt", "--source", PROGRAMS.parent).stdout
    assert line not in triage(input=text).stdout
    (tmp_path / "lock_order.c").symlink_to(PROGRAMS / "lock_order.c")
    assert line not in triage("--source", tmp_path, input=text).stdout
