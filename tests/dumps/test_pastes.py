"""Pastes from other systems and from people's hands. tests/test_real_logs.py runs real tools."""

import codecs
import textwrap

import pytest

from tests.support import DATA, gdb_dump, refusal, said
from triage import analyze, catalogue
from triage.pipeline.inputs import read_inputs

# The verdict, the rule, the number of threads, and words of the summary.
PASTES = {
    "gdb-windows": ("inconclusive", "lock-order", 2, "Ledger::post Invoices::total"),
    "lldb-windows": ("crash", "crash", 1, "Ledger::post"),
    "py-spy-windows": ("inconclusive", "gil-held-wait", 2, "Recorder::stop Recorder::on_block"),
    "faulthandler-windows": ("inconclusive", "silent-peer", 2, "render_manual"),
    "fatal-windows": ("crash", "crash", 1, "read_weight ACCESS_VIOLATION"),
    "windbg-64": ("inconclusive", "join-under-lock", 3, "Mailer::shutdown Mailer::next_letter"),
    "windbg-32": ("deadlock", "lock-order", 2, "print_invoice post_payment"),
    "visual-studio": ("inconclusive", "mutex-reentry", 1, "Ledger::post Ledger::balance"),
    "hung-task": ("stalled", "silent-peer", 1, "FUSE min"),
    "hung-task-owner": ("deadlock", "mutex-reentry", 1, "lamp_reset"),
    "proc-stack": ("inconclusive", "pipe-deadlock", 2, "900 901"),
    "macos-bare": ("inconclusive", "mutex-reentry", 1, "Ledger::post Ledger::balance"),
    "cuda": ("inconclusive", "silent-peer", 1, "GPU fetch_grid"),
    "edited-headers": ("inconclusive", "exit-blocked", 2, "send_mail"),
    "edited-py-spy": ("inconclusive", "join-under-lock", 3, "Mailer.close Mailer._stamp"),
    "gunicorn-newest-first": ("inconclusive", "python-lock", 1, "count self.guard"),
    "fork": ("inconclusive", "fork-orphan", 3, "save_carts"),
}


def paste(name):
    return (DATA / "pastes" / f"{name}.txt").read_text()


def threads(snapshot):
    return [thread for process in snapshot.processes for thread in process.threads]


@pytest.mark.parametrize("name", PASTES)
def test_the_cause_is_named(name):
    verdict, rule, count, words = PASTES[name]
    found = analyze(paste(name))
    assert (*said(found)[:2], len(threads(found)), found.unreadable) == (verdict, rule, count, ())
    assert [word for word in words.split() if word not in found.summary] == []


@pytest.mark.parametrize(
    ("name", "command"),
    [("gdb-windows", "cdb "), ("faulthandler-windows", "py-spy "), ("hung-task", "echo w"), ("macos-bare", "lldb ")],
)  # fmt: skip
def test_the_next_command_fits_the_system(name, command):
    (only,) = analyze(paste(name)).next_commands
    assert only.startswith(command)


def test_the_applications_frame_is_named_however_deep_the_library_call():
    calls = [f'  File "/opt/site-packages/orm/core.py", line 5 in step{n}' for n in range(30)]
    lines = [
        "Thread 0x7f10 (most recent call first):",
        *calls,
        '  File "/srv/shop.py", line 9 in pay',
    ]
    assert "called from pay (shop.py:9)" in analyze("\n".join(lines)).summary


def wrapped(text):
    """As a terminal does it, in mid-word."""
    lines = text.expandtabs().splitlines()
    return "".join(
        line[at : at + 60] + "\n" for line in lines for at in range(0, len(line) or 1, 60)
    )


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "fenced": lambda text: f"It hangs! See:\n```\n{text}```\nThanks!\n".encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "quoted": lambda text: textwrap.indent(text, "> ", lambda line: True).encode(),
    "in a log": lambda text: textwrap.indent(text, "2026-01-01T00:00:01Z ", lambda line: True).encode(),
    "spaces for tabs": lambda text: text.expandtabs(4).encode(),
    "wrapped": lambda text: wrapped(text).encode(),
    "in a long log": lambda text: (LOG + text + LOG).encode(),
}  # fmt: skip
LOG = "2026-01-01T00:00:01Z INFO served a request from the cache\n" * 3000


@pytest.mark.parametrize("way", SAVED)
def test_each_reads_the_same_however_it_was_saved(way, tmp_path):
    def calls(content):
        (tmp_path / "dump").write_bytes(content)
        snapshot = read_inputs([tmp_path / "dump"], catalogue.load(), lambda status: None)
        return [[(f.function, f.line, f.source) for f in t.frames] for t in threads(snapshot)]

    assert [n for n in PASTES if calls(SAVED[way](paste(n))) != calls(paste(n).encode())] == []


# Each changes one thing in a paste, which takes its finding away.
NEAR_MISSES = {
    "the program goes on after a COM exception": ("fatal-windows", "access violation", "code 0x8001010d"),
    "a critical section is recursive": ("visual-studio", "AcquireSRWLockExclusive", "EnterCriticalSection"),
    "the other process awaits input": ("proc-stack", "pipe_write", "ep_poll"),
    "the worker is in its own loop": ("edited-py-spy", "    Mailer._stamp (mail.py:12)\n", ""),
    "the child is not of that parent": ("fork", "6e440 (LWP 702", "00000 (LWP 702"),
    "the second lock is free": ("windbg-32", "OwningThread       8a0", "OwningThread       0"),
}  # fmt: skip


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss(name):
    file, old, new = NEAR_MISSES[name]
    assert old in paste(file)
    assert said(analyze(paste(file).replace(old, new))) != said(analyze(paste(file)))


def test_a_wait_on_a_handle_is_never_cleared_and_never_sure():
    lines = [line for line in paste("windbg-64").splitlines() if "_Thrd_join" not in line]
    text = "\n".join(line for line in lines if "std::thread::join" not in line)
    idle_worker = text.replace("RtlAcquireSRWLockExclusive", "RtlSleepConditionVariableSRW")
    assert analyze(idle_worker.replace("mtx_do_lock", "_Cnd_wait")).verdict == "inconclusive"


def test_a_name_from_windows_with_no_line_is_not_known_to_run():
    stack = "ntdll!RtlUserThreadStart+0x28"
    assert "runs" not in analyze(f"codec!decode_frame+0x8a21\nbooks!main+0x30\n{stack}").summary


@pytest.mark.parametrize(("start", "leads"), [("watch_settings", 0), ("load_settings", 1)])
def test_a_watcher_gets_no_lead(start, leads):
    waiting = f"pthread_cond_wait < await_change < {start}"
    assert len(analyze(gdb_dump("epoll_wait < main", waiting)).leads) == leads


@pytest.mark.parametrize(("outer", "is_named"), [("cart_add", True), ("shop_add", False)])
def test_the_taker_is_found_by_its_prefix_however_far_out(outer, is_named):
    calls = " < ".join(f"step{count}" for count in range(12))
    stack = f"__lll_lock_wait < pthread_mutex_lock < cart_total < {calls} < {outer} < main"
    assert (outer in analyze(gdb_dump(stack)).summary) == is_named


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("C:\\shop> python till.py\n", "cdb"),
        ("INFO: task cp:40 blocked for more than 120 seconds.\n", "/proc/PID/stack"),
        ("Name:\tcp\nState:\tD (disk sleep)\n", "/proc/PID/stack"),
        ("[7] [CRITICAL] WORKER TIMEOUT (pid:8)\n", "lines after"),
        ("futex(0x7f10, FUTEX_WAIT_PRIVATE, 2, NULL\n", "strace"),
        ("MDMP\x93\xa7\0\0", "minidump"),
        ('Traceback (most recent call last):\n  File "a.py", line 1, in f\nKeyError: 1\n', "exception"),
        ("It hangs.\n", "gdb -p"),
    ],
)  # fmt: skip
def test_a_refusal_fits_the_text(text, advice):
    message = refusal(input=text)
    assert advice in message
    assert ("gdb -p" in message) == (advice == "gdb -p")
