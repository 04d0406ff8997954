"""What gunicorn, pytest-timeout, asyncio, ThreadSanitizer and Linux really print of a hang."""

import subprocess
import sys
import urllib.request
from contextlib import suppress
from textwrap import dedent

import pytest

from samples.hang import command, compiled, running
from samples.services import interpreter
from samples.services.backends import free_port
from tests.support import DATA, eventually, said
from triage import analyze
from triage.capture.linux import procfs

SHOP = """
import threading
guard = threading.Lock()
def count():
    with guard:
        return 1
def reserve():
    with guard:
        return count()
def app(environ, start_response):
    return reserve() if environ["PATH_INFO"] == "/reserve" else 1 / 0
"""


def output_of(arguments, folder):
    both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(arguments, cwd=folder, text=True, timeout=60, **both).stdout


def test_gunicorns_worker_timeout(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "log"
    settings = ["-b", address, "--timeout=2", "--error-logfile", log]

    def has_logged(path, words):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError):
            direct.open(f"http://{address}{path}", timeout=20)
        return log.exists() and words in log.read_text()

    arguments = [interpreter("current"), "-m", "gunicorn", *settings, "shop:app"]
    with subprocess.Popen(arguments, cwd=tmp_path, env={"HOME": str(tmp_path)}) as server:
        try:
            assert eventually(lambda: has_logged("/other", "ZeroDivisionError"))
            assert eventually(lambda: has_logged("/reserve", "WORKER TIMEOUT"))
        finally:
            server.terminate()
    found = analyze(log.read_text())
    assert said(found) == ("inconclusive", "python-lock", "possible")
    assert [f.function for f in found.processes[0].threads[0].frames[:2]] == ["count", "reserve"]


@pytest.mark.parametrize("style", ["auto", "long", "short", "native"])
def test_pytest_timeouts_signal_method(tmp_path, style):
    tests = (
        "import shop\ndef test_fails(): assert shop.count() == 2\ndef test_hangs(): shop.reserve()"
    )
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "test_shop.py").write_text(tests)
    arguments = [interpreter("current"), "-m", "pytest", "--timeout=0.5", f"--tb={style}"]
    found = analyze(output_of(arguments, tmp_path))
    ((thread,),) = (process.threads for process in found.processes)
    assert [frame.function for frame in thread.frames[:3]] == ["count", "reserve", "test_hangs"]
    assert said(found) == ("inconclusive", "python-lock", "possible")


TASKS = """
import asyncio
stock, prices = asyncio.Lock(), asyncio.Lock()
async def restock():
    async with stock:
        await asyncio.sleep(0)
        async with prices:
            pass
async def reprice():
    async with prices:
        await asyncio.sleep(0)
        async with stock:
            pass
async def sell():
    async with stock:
        await asyncio.sleep(60)
async def close():
    await asyncio.gather(tasks["pump"])
async def pump():
    await tasks["close"]
async def main(names):
    tasks.update({name: asyncio.create_task(globals()[name](), name=name) for name in names})
    await asyncio.sleep(0.1)
    for task in tasks.values():
        task.print_stack()
    __import__("os")._exit(0)
tasks = {}
asyncio.run(main(__import__("sys").argv[1:]))
"""


@pytest.mark.parametrize(
    ("names", "rule"),
    [("restock reprice", "task-cycle"), ("pump close", "task-cycle"), ("sell restock", "unanswered-wait")],
)  # fmt: skip
def test_asyncios_task_stacks(tmp_path, names, rule):
    (tmp_path / "shop.py").write_text(dedent(TASKS))
    found = analyze(output_of([sys.executable, "-u", "shop.py", *names.split()], tmp_path))
    assert said(found) == ("inconclusive", rule, "possible")
    assert names.split()[-1] in found.summary


@pytest.mark.parametrize("options", ["", "second_deadlock_stack=1"])
def test_thread_sanitizers_inversion_is_a_hazard(tmp_path, options):
    program = compiled(DATA / "inversion.c", ["gcc", "-g", "-fsanitize=thread"])
    # It cannot start where the kernel randomises many bits of an address.
    found = analyze(
        output_of(["setarch", "-R", "env", f"TSAN_OPTIONS={options}", program], tmp_path)
    )
    (finding,) = found.findings
    assert (finding.rule, finding.severity, found.leads) == ("lock-order", "hazard", ())
    assert (found.verdict, found.summary) == ("inconclusive", finding.summary)
    assert "restock" in finding.summary and "reprice" in finding.summary


@pytest.mark.root
def test_the_kernels_stacks_of_a_parent_and_its_child():
    with running(command("pipe-deadlock")) as parent:
        files = [f"/proc/{pid}/stack" for pid in procfs.with_descendants([parent.pid])]
        text = "".join(f"$ sudo cat {file}\n{procfs.text(file)}" for file in files)
    assert said(analyze(text)) == ("inconclusive", "pipe-deadlock", "possible")
