"""Prints every figure beside its peer, from one run. Needs gdb, elfutils and percona-toolkit.

python -m scripts.benchmark [--dump FILE]... [--torch PYTHON] [--only SECTION]...
"""

import argparse
import itertools
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from samples.hang import DUMPS, PROGRAMS, command, compiled, running
from samples.services import PYTHONS
from samples.services import command as service_command
from samples.services.backends import backends
from scripts.browser import chromium
from triage.capture.linux import procfs

HERE = Path(__file__).parent / "workloads"
TRIAGE = str(Path(sys.executable).with_name("triage"))
ADDRESS = re.compile(r"(?<= )(0x[0-9a-f]{16})(?= in )|(?<=[=@])(0x[0-9a-f]{9,})")
HEADER = '\nThread {0} (Thread {1:#x} (LWP {2}) "w"):\n'
GDB_FRAME = "#{}  {:#018x} in {} ({}) at {}\n"
LLDB_FRAME = "    frame #{}: {:#018x} app`{}({}) at {}:3\n"


def once(arguments):
    """Seconds, and peak megabytes from GNU time: a forked child's own count includes ours."""
    with tempfile.NamedTemporaryFile("r") as log:
        began = time.perf_counter()
        timed = ["/usr/bin/time", "-q", "-f", "%M", "-o", log.name, *map(str, arguments)]
        done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert done.returncode in (0, 1, 3), done.stderr
        return time.perf_counter() - began, int(log.read()) / 1000


def best(*commands, rounds=5):
    """The fastest run of each, taken in turns so that a noisy moment hits them alike."""
    runs = [[once(each) for each in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*runs, strict=True)]


def row(name, ours, peer, unit, limit):
    ratio = ours / peer
    verdict = "ok" if ratio <= limit else "MISSED"
    print(
        f"{name:52}{ours:9.3f}{peer:9.3f} {unit:3}{ratio:8.3f}x  at most {limit:.3g}x  {verdict}",
        flush=True,
    )


def header(number):
    return HEADER.format(number, 0x7F0000000000 + number * 4096, number + 1000)


def write_large(path, megabytes, dumps, all_differ=False):
    """Pointer arguments differ in every thread, and code addresses move every 500 threads."""
    blocks = (
        b for dump in dumps for b in re.split(r"(?m)^Thread (?=\d+ \()", dump.read_text())[1:]
    )
    stacks = [
        ADDRESS.split(b.partition("\n")[2].partition("\n[Inferior")[0].strip()) for b in blocks
    ]
    chance, size, slide = random.Random(1), 0, 0
    with path.open("w") as file:
        for number in itertools.count(1):
            if number % 500 == 1:
                slide = chance.randrange(1 << 20) << 12
            parts = list(chance.choice(stacks))
            parts[1::3] = [f"{int(part, 16) + slide:#018x}" if part else "" for part in parts[1::3]]
            parts[2::3] = [
                hex(int(part, 16) + number * 4112) if part else "" for part in parts[2::3]
            ]
            extra = f"\n#999 0x0000000000401000 in job_{number} () from /opt/app" * all_differ
            size += file.write(header(number) + "".join(parts) + extra + "\n")
            if size > megabytes * 1e6:
                break
    return path


def write_joins(path, count, ring):
    with path.open("w") as file:
        for number in range(count, 0, -1):
            following = number % count + 1
            top = (
                f"futex_wait (expected={following + 1000})" if ring or following > 1 else "sleep ()"
            )
            file.write(f"{header(number)}#0  0x00401000 in {top}\n")
            file.write(
                "#1  0x00402000 in pthread_join ()\n" * (top != "sleep ()")
                + "#2  0x00403000 in stage ()\n"
            )
    return path


def growth(name, small, large, rounds):
    (small_time, small_memory), (large_time, large_memory) = best(
        [TRIAGE, small], [TRIAGE, large], rounds=rounds
    )
    row(f"{name}: time, 10x the input", large_time, small_time, "s", 12)
    row(f"{name}: memory, 10x the input", large_memory, small_memory, "MB", 12)
    return large_memory


def page(name, source, folder):
    once([TRIAGE, source, "-o", report := folder / "report.html"])
    row(f"{name}: HTML size, against 5 MB", report.stat().st_size / 1e6, 5, "MB", 1)
    with chromium() as browser:
        tab = browser.new_page()
        began = time.perf_counter()
        tab.goto(report.as_uri())
        tab.fill("#search", "wait")
        tab.wait_for_selector("#matches:not(:empty)")
        row(f"{name}: open and search it, against 2 s", time.perf_counter() - began, 2, "s", 1)


def dumps(options, folder):
    sources = options.dump or sorted(DUMPS.glob("*.healthy.gdb.txt"))
    small, large = (write_large(folder / f"{size}.txt", size, sources) for size in (10, 100))
    ours, peer = best([TRIAGE, large], ["pt-pmp", large], rounds=9)
    row("100 MB: time, against pt-pmp", ours[0], peer[0], "s", 1.5)
    row("100 MB: memory, against 400 MB", ours[1], 400, "MB", 1)
    growth("100 MB", small, large, 3)
    page("100 MB", large, folder)
    ours, peer = best(
        [TRIAGE, DUMPS / "gil-held-wait.gdb.txt"],
        [sys.executable, "-c", "import typer, lark"],
        rounds=15,
    )
    row("small dump, against importing typer and lark", ours[0], peer[0], "s", 2.5)
    for name, ring in (("cycle of 10,000", True), ("chain of 10,000", False)):
        growth(
            name,
            *(write_joins(folder / f"{count}.txt", count, ring) for count in (1000, 10_000)),
            3,
        )


def write_log(path, megabytes, dump, extra=""):
    """`extra` goes in every line."""
    chance, words = (
        random.Random(1),
        ["request", "cache", "miss", "upstream", "served", "retry", "queue"],
    )
    lines = [
        f"2026-01-01T10:{n % 60:02}:{n % 59:02}.{n % 1000:03}Z INFO [http-{n % 16}] "
        f"{' '.join(chance.choices(words, k=6))} id={chance.getrandbits(64):x}{extra}\n"
        for n in range(5000)
    ]
    block = "".join(lines)
    half = block * round(megabytes * 5e5 / len(block))
    path.write_text(half + dump.read_text() + half)
    return path


def write_distinct(path, megabytes, style):
    """No two threads share a function of their own, or the lock that they wait for."""
    size = 0
    with path.open("w") as file:
        for n in itertools.count(1):
            calls = [("futex_wait", f"futex_word={0x5000 + 64 * n:#x}", "futex-internal.h:146")]
            calls += [("pthread_mutex_lock", f"mutex={0x5000 + 64 * n:#x}", "nptl/lock.c:93")]
            calls += [(f"ns::C{n}::f{i}", f"this={n:#x}, n={i}", f"f{n}.cc:{i}") for i in range(18)]
            frame = LLDB_FRAME if style == "lldb" else GDB_FRAME
            text = f"  thread #{n}, name = 'w'\n" if style == "lldb" else header(n)
            text += "".join(frame.format(i, n * 512 + i * 8, *call) for i, call in enumerate(calls))
            if style == "prefixed":
                prefix = f"2026-01-01T00:00:{n % 60:02}.{n:06}Z [rank{n % 8}]: "
                text = textwrap.indent(text, prefix, lambda line: True)
            if (size := size + file.write(text)) > megabytes * 1e6:
                break
    return path


def logs(options, folder):
    lookalikes = ' job #12 (conn=0x7f3a2c001b20) "GET /a.py"'
    for name, extra in (("a log", ""), ("a log full of look-alikes", lookalikes)):
        log = write_log(folder / "log.txt", 50, DUMPS / "lock-order.gdb.txt", extra)
        ours, peer = best([TRIAGE, log], ["pt-pmp", log], rounds=15)
        row(f"50 MB of {name}, against pt-pmp", ours[0], peer[0], "s", 3)


def distinct(options, folder):
    for style in ("gdb", "lldb", "prefixed"):
        path = write_distinct(folder / "distinct.txt", 10, style)
        ours, peer = best([TRIAGE, path], ["pt-pmp", path])
        row(f"10 MB of distinct stacks, {style}, against pt-pmp", ours[0], peer[0], "s", 40)
    sources = options.dump or sorted(DUMPS.glob("*.healthy.gdb.txt"))
    growth(
        "every stack differs",
        *(write_large(folder / f"{size}.txt", size, sources, True) for size in (10, 100)),
        1,
    )


def tracker(options, folder):
    sources = options.dump or sorted(DUMPS.glob("*.gdb.txt"))
    for count, source in zip(range(1000), itertools.cycle(sources)):
        (folder / f"report{count}.txt").write_text(source.read_text())
    one = [TRIAGE, DUMPS / "gil-held-wait.gdb.txt"]
    ours, peer = best([TRIAGE, "group", folder], one, rounds=3)
    row("group of 1,000 dumps, against one command", ours[0], peer[0], "s", 100)


def ranks(options, folder):
    template = (HERE / "rank.gdb.txt").read_text()
    for count in (410, 4096):
        (folder / str(count)).mkdir()
        for rank in range(count):
            text = template.replace("PMPI_Allreduce", "PMPI_Barrier") if rank == 2 else template
            text = re.sub(r"(0x(?:0000)?)7f..", rf"\g<1>{0x6000 + rank:x}", text)
            (folder / str(count) / f"rank{rank}.txt").write_text(text)
    memory = growth("4,096 ranks", folder / "410", folder / "4096", 2)
    row("4,096 ranks: memory, against 1 GB", memory, 1000, "MB", 1)
    page("4,096 ranks", folder / "4096", folder)


def attach(options, folder):
    """The pause is the longest gap that the target's own heartbeat sees, in the median run."""
    gaps = folder / "gaps"
    threads = compiled(HERE / "many_threads.cpp", ["g++", "-std=c++17", "-O1", "-g", "-pthread"])
    targets = [("1,000 threads", [threads, gaps], 1)]
    targets += [("PyTorch", [options.torch, HERE / "idle_torch.py", gaps], 0.3)] * bool(
        options.torch
    )
    for name, arguments, limit in targets:
        results = []
        with running(arguments, settle=2) as process:
            gdb = ["gdb", "-batch", "-p", process.pid, "-ex", "thread apply all bt"]
            for tool in ([TRIAGE, "attach", process.pid], gdb):
                runs = []
                for _ in range(3):
                    gaps.write_text("")
                    seconds, _ = once(tool)
                    time.sleep(0.3)
                    runs.append((seconds, max(map(float, gaps.read_text().split()), default=0.004)))
                results.append((min(run[0] for run in runs), sorted(run[1] for run in runs)[1]))
        row(f"attach to {name}: time, against gdb", results[0][0], results[1][0], "s", limit)
        row(f"attach to {name}: pause, against gdb", results[0][1], results[1][1], "s", 1 / 30)


def python(options, folder):
    if options.torch:
        with running([options.torch, HERE / "idle_torch.py", folder / "gaps"], settle=2) as process:
            pystack = [Path(TRIAGE).with_name("pystack"), "remote", "--native-all", process.pid]
            ours, peer = best([TRIAGE, "attach", process.pid], pystack, rounds=15)
        row("attach to PyTorch: time, against pystack", ours[0], peer[0], "s", 1.2)
    crowd = [sys.executable, PROGRAMS / "python_tasks.py", "crowd"]
    with running([*crowd, "10000"]) as many, running([*crowd, "10"], settle=2) as few:
        ours, peer = best([TRIAGE, "attach", many.pid], [TRIAGE, "attach", few.pid], rounds=9)
    row("attach to 10,000 tasks, against ten", ours[0], peer[0], "s", 3)


def crowds(options, folder):
    gather = [sys.executable, HERE / "gather.py"]
    with running([*gather, "20000"]) as many, running([*gather, "2000"], settle=3) as few:
        ours, peer = best([TRIAGE, "attach", many.pid], [TRIAGE, "attach", few.pid], rounds=3)
    row("attach to a gather of 20,000, against 2,000", ours[0], peer[0], "s", 10)
    stuck, seconds = compiled(HERE / "stuck_children.c", ["gcc", "-g", "-pthread"]), {}
    for count in (1, 9, 90):
        with running([stuck, str(count)], settle=3) as parent:
            seconds[count] = best([TRIAGE, "attach", parent.pid], rounds=3)[0][0]
    row("attach to 90 stuck children, against 9", seconds[90], seconds[9], "s", 10)
    row("attach to 90 stuck children, against one", seconds[90], seconds[1], "s", 10)


def processor_time(*commands):
    """The least of five rounds, for all the commands together and with their children."""

    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    rounds = []
    for _ in range(5):
        before = spent()
        for each in commands:
            once(each)
        rounds.append(spent() - before)
    return min(rounds)


def services(options, folder):
    scenes = [
        ("gunicorn, 3 workers, stuck", "servers", "gunicorn_processes", False),
        ("gunicorn, threads, stuck", "servers", "gunicorn_threads", False),
        ("gunicorn, 3 workers, healthy", "servers", "gunicorn_processes", True),
        ("gunicorn, gevent, stuck", "servers", "gunicorn_greenlets", False),
        ("uvicorn, stuck", "servers", "uvicorn_threads", False),
        ("Celery, starved", "jobs", "celery_subtask", False),
    ]
    pystack = [Path(TRIAGE).with_name("pystack"), "remote", "--native-all"]
    with backends() as environment:
        quiet = {"env": environment, "stderr": subprocess.DEVNULL}
        # pystack is several times slower on a Python that has its debug info.
        for (release, version), (name, *scene) in itertools.product(PYTHONS.items(), scenes):
            with running(service_command(*scene, release), settle=4, **quiet) as service:
                pids = procfs.with_descendants([service.pid])
                ours = processor_time([TRIAGE, "attach", service.pid])
                peer = processor_time(*([*pystack, pid] for pid in pids))
            row(f"{name}, {version}: CPU, pystack", ours, peer, "s", 2)


def watch(options, folder):
    def busy(pid):
        return sum(
            map(int, procfs.text(f"/proc/{pid}/stat").rpartition(")")[2].split()[11:13])
        ) / os.sysconf("SC_CLK_TCK")

    with running([TRIAGE, "run", "--", *command("lock-order", healthy=True)], settle=2) as wrapper:
        before = busy(wrapper.pid)
        time.sleep(15)
        row(
            "run: CPU used while watching, against the clock",
            busy(wrapper.pid) - before,
            15,
            "s",
            0.01,
        )
    began = time.perf_counter()
    subprocess.run(
        [TRIAGE, "run", "--kill-on-deadlock", *command("lock-order")], capture_output=True
    )
    row("run: start to end of a deadlock, against 5 s", time.perf_counter() - began, 5, "s", 1)
    if options.torch:
        train = [options.torch, HERE / "train_torch.py"]
        ours, peer = best([TRIAGE, "run", "--audit-gil", "--", *train], train, rounds=3)
        row("audit of a training loop, against a plain run", ours[0], peer[0], "s", 1.5)


def one_file(options, folder):
    subprocess.run([HERE.parent / "build-binary", folder], check=True, capture_output=True)
    for name, argument in {"a dump": DUMPS / "lock-order.gdb.txt", "version": "--version"}.items():
        ours, peer = best([folder / "triage", argument], [TRIAGE, argument], rounds=15)
        row(f"one file, {name}: against the installed command", ours[0], peer[0], "s", 1.5)


if __name__ == "__main__":
    of_text = dumps, logs, distinct, tracker, ranks
    of_processes = attach, python, crowds, services, watch
    sections = {each.__name__: each for each in (*of_text, *of_processes, one_file)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dump", type=Path, action="append", help="gdb dumps to grow; else the samples"
    )
    parser.add_argument("--torch", help="a Python with PyTorch; else its rows are left out")
    parser.add_argument("--only", choices=sections, action="append")
    arguments = parser.parse_args()
    os.environ["DEBUGINFOD_URLS"] = ""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{'':52}{'triage':>9}{'peer':>9}")
    for name in arguments.only or sections:
        with tempfile.TemporaryDirectory() as scratch:
            sections[name](arguments, Path(scratch))
