import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import pytest

from samples.hang import command, running
from samples.services import interpreter
from tests.support import DATA, TRIAGE, dump, eventually, is_gone, opening, refusal, triage
from triage import analyze
from triage.capture.linux import procfs
from triage.run.processes import send_all
from triage.run.report_folder import ReportFolder

AFTER = 4


@contextlib.contextmanager
def serving(*arguments):
    """Yields the server and its address."""
    with (
        socket.create_server(("127.0.0.1", 0)) as own,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        words = [each.replace("FD", str(own.fileno())) for each in arguments]
        server = subprocess.Popen(
            [interpreter("current"), "-B", "-m", *words],
            cwd=DATA,
            env={"SILENT_PORT": str(silent.getsockname()[1])},
            pass_fds=[own.fileno()],
            stderr=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        try:
            answer(own.getsockname())
            yield server, own.getsockname()
        finally:
            send_all(procfs.with_descendants([server.pid]), signal.SIGKILL)
            server.wait()


def answer(address):
    with urlopen(f"http://{address[0]}:{address[1]}/", timeout=60) as response:
        return int(response.read())


def hanging_request(address):
    client = socket.create_connection(address)
    client.sendall(b"GET /hang HTTP/1.1\r\nHost: shop\r\n\r\n")
    return client


@contextlib.contextmanager
def watching(folder, *arguments):
    """Its output goes to `out` and `err` in the folder, and its reports to `reports`."""
    words = [*TRIAGE, "watch", *map(str, arguments), "--dir", folder / "reports"]
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        watch = subprocess.Popen(words, stdout=out, stderr=err)
    try:
        assert eventually(lambda: "Watching" in (folder / "err").read_text(), 60)
        yield watch
    finally:
        watch.kill()
        watch.wait()


def reports(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("reports/*.json"))]


def test_a_hang_in_a_respawned_worker_is_reported_once_and_then_counted(tmp_path):
    gunicorn = "gunicorn", "--bind", "fd://FD", "--timeout", "45", "watched_app:wsgi"
    with (
        serving(*gunicorn) as (server, address),
        watching(tmp_path, server.pid, "--after", AFTER) as watch,
    ):
        os.kill(first := answer(address), signal.SIGKILL)
        assert eventually(lambda: is_gone(first))
        respawned = answer(address)
        with hanging_request(address):
            assert eventually(lambda: (tmp_path / "out").read_text(), 40)
            assert not is_gone(respawned), "gunicorn has killed the worker first"
            os.kill(respawned, signal.SIGKILL)
        with hanging_request(address):
            assert eventually(lambda: "seen 2 times" in (tmp_path / "err").read_text(), 40)
        send_all(procfs.with_descendants([server.pid]), signal.SIGKILL)
        assert watch.wait(30) == 0
    (found,), (line,) = reports(tmp_path), (tmp_path / "out").read_text().splitlines()
    (page,) = tmp_path.glob("reports/*.html")
    assert line.startswith("STALLED  stuck-request  GET /hang") and line.endswith(str(page))
    assert "fetch_rates" in line
    stuck = found["processes"][opening(found)["threads"][0]["process"]]
    assert stuck["pid"] == respawned
    assert stuck["threads"][0]["reading"]["since"] >= AFTER


def test_a_stuck_task_is_seen_while_its_loop_goes_round(tmp_path):
    uvicorn = "uvicorn", "--fd", "FD", "--lifespan", "off", "watched_app:asgi"
    with serving(*uvicorn) as (server, address):
        watched = watching(tmp_path, server.pid, "--after", AFTER, "--once")
        with watched as watch, hanging_request(address):
            began = time.monotonic()
            assert eventually(lambda: answer(address) or watch.poll() is not None, 60)
    assert watch.returncode == 3
    assert time.monotonic() - began >= AFTER
    assert "await_rates" in opening(*reports(tmp_path))["summary"]


@pytest.mark.parametrize("name", ["lock-order", "python-lock"])
def test_a_deadlock_is_reported_without_waiting_and_left_as_it_is(tmp_path, name):
    with running(command(name)) as hung:
        stuck = procfs.thread_ids(hung.pid)[-1]
        switches = procfs.status(stuck)["voluntary_ctxt_switches"]
        done = triage("watch", hung.pid, "--once", "--after", 600, "--dir", tmp_path / "reports")
        assert procfs.status(stuck)["voluntary_ctxt_switches"] == switches
    assert (done.returncode, opening(*reports(tmp_path))["rule"]) == (1, name)


def test_a_shorter_stall_and_idle_threads_give_no_report(tmp_path):
    program = """
import queue, threading, time
lock = threading.Lock()
def hold():
    with lock:
        time.sleep(5)
def serve(jobs):
    while True:
        jobs.get()
threading.Thread(target=serve, args=(queue.Queue(),), daemon=True).start()
threading.Thread(target=hold).start()
time.sleep(0.2)
print("ready", flush=True)
with lock:
    time.sleep(5)
"""
    with running([sys.executable, "-c", program], settle=0) as process:
        done = triage("watch", process.pid, "--after", 8, "--dir", tmp_path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (0, "", [])


def test_a_process_that_comes_to_match_is_followed(tmp_path):
    first = [*command("lock-order", healthy=True)[:-1], str(tmp_path), "healthy"]
    matching = watching(tmp_path, "--match", f"lock_order 3 {tmp_path}", "--once")
    with running(first), matching as watch, running([*command("lock-order"), str(tmp_path)]):
        assert watch.wait(60) == 1


def test_the_folder_keeps_the_latest_reports_and_files_that_are_not_ours(tmp_path):
    diagnosis = analyze(dump("lock-order.gdb"))
    for day in (1, 2, 3):
        for form in ("json", "html"):
            (tmp_path / f"2001010{day}T000000Z-crash-{'0' * 16}.{form}").write_bytes(bytes(400_000))
    (tmp_path / "notes.html").write_bytes(bytes(2_000_000))
    page = ReportFolder(tmp_path, 1.5e6).add(diagnosis, diagnosis.findings[0])
    assert sorted(path.name[:8] for path in tmp_path.glob("*.html")) == [
        "20010103",
        page.name[:8],
        "notes.ht",
    ]
    assert len(list(tmp_path.glob("*.json"))) == 2


def test_mistakes_are_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    assert "Name a process" in refusal("watch")
    assert "No process matches" in refusal("watch", "--match", "^nothing$")
    assert "--after needs a number" in refusal("watch", os.getpid(), "--after", "nan")
    assert "Cannot make the folder" in refusal("watch", os.getpid(), "--dir", tmp_path / "file/x")
    in_pod = {**os.environ, "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    assert "shareProcessNamespace" in refusal("watch", "--match", "^nothing$", env=in_pod)
