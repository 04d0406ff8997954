"""Builds and runs the samples.

python -m samples.hang lock-order     # prints a pid to try `triage attach` on
"""

import contextlib
import fcntl
import hashlib
import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from triage.cache import cache_folder
from triage.capture.linux import procfs

PROGRAMS = Path(__file__).parent / "programs"
DUMPS = Path(__file__).parent / "dumps"
FLAVOURS = {"debug": ["-O0", "-g"], "release": ["-O2"], "stripped": ["-O2", "-s"]}
RUST_FLAVOURS = {"debug": ["-g"], "release": ["-O"], "stripped": ["-O", "-Cstrip=symbols"]}
# Open MPI on this machine alone, through shared memory.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--host", "localhost"]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
MPIRUN += ["--mca", "mpi_yield_when_idle", "1"]


@dataclass(frozen=True)
class Sample:
    rule: str | None
    command: str  # a file in programs/, and its arguments
    blamed: str = ""  # the functions that the finding's threads must show
    live: str = "proven"  # the confidence from attach
    dump: str | None = "likely"  # and from a gdb dump, if that can tell the rule at all
    compiler: str | None = None
    crashes: bool = False
    free_threaded: bool = False
    verdict: str | None = None  # from attach, where the confidence does not imply it
    near_miss: str = "no-deadlock"  # the verdict on the healthy one, from attach
    near_miss_dump: str = "no-deadlock"  # and from its gdb dump
    flavour: str = "release"  # the build that the live tests use

    @property
    def file(self):
        return self.command.split()[0]


# Each of these has many hangs on Python's own objects, which the tests start side by side.
OF_OBJECTS = ["python_threads.py", "python_tasks.py", "python_processes.py"]
SAMPLES = {
    "static-init-recursion": Sample(
        "static-init-recursion",
        "static_init_recursion.cpp",
        "register_default_type",
        "likely",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "static-init-abort": Sample(
        "static-init-recursion",
        "static_init_recursion.cpp single",
        "registry",
        dump="proven",
        crashes=True,
    ),
    "static-init-cycle": Sample(
        "static-init-cycle",
        "static_init_cycle.cpp",
        "load_units load_locales",
        "likely",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "static-init-cycle-libc++": Sample(
        "static-init-cycle",
        "static_init_cycle.cpp",
        "load_units load_locales",
        compiler="clang++ -stdlib=libc++ -w",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "static-init-gil": Sample("static-init-cycle", "gil.py static", "cached_schema", "likely"),
    "once-recursion": Sample(
        "once-recursion",
        "once_recursion.c",
        "build_palette",
        "likely",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "mutex-reentry": Sample(
        "mutex-reentry",
        "mutex_reentry.cpp",
        "SessionTable::close_last",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "mutex-reentry-rust": Sample(
        "mutex-reentry",
        "rust_reentry.rs",
        "rust_reentry::remember",
        "likely",
        "possible",
        near_miss_dump="inconclusive",
        near_miss="stalled",
    ),
    "rwlock-reentry": Sample(
        "rwlock-reentry",
        "rwlock_reentry.c",
        "store",
        "likely",
        "possible",
        near_miss_dump="inconclusive",
        near_miss="stalled",
    ),
    "lock-order": Sample(
        "lock-order",
        "lock_order.c 3",
        "insert compact",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "lock-order-musl": Sample(
        "lock-order",
        "lock_order.c",
        "insert compact",
        "likely",
        None,
        "musl-gcc",
        near_miss="stalled",
    ),
    "gil-held-wait": Sample(
        "gil-held-wait", "gil.py thread_local", "stop_worker Payload::~Payload"
    ),
    "gil-held-wait-condition": Sample(
        "gil-held-wait",
        "gil.py condition",
        "await_device device_loop",
        "likely",
        "possible",
        near_miss="inconclusive",
        near_miss_dump="inconclusive",
    ),
    "gil-held-wait-future": Sample(
        "gil-held-wait",
        "gil.py future",
        "await_device device_loop",
        "likely",
        "possible",
        near_miss_dump="inconclusive",
        near_miss="stalled",
    ),
    "gil-lock-order": Sample(
        "gil-lock-order",
        "gil.py lock_order",
        "update_state publish_state",
        near_miss_dump="inconclusive",
        near_miss="stalled",
    ),
    "gil-reentry": Sample("gil-reentry", "gil.py reentry", "run_hook"),
    "gil-held-blocking": Sample(
        "gil-held-blocking", "gil.py blocking", "parallel_sum", dump=None, verdict="no-deadlock"
    ),
    "stop-the-world": Sample(
        "stop-the-world",
        "gil.py stop_the_world",
        "lock_state",
        "likely",
        free_threaded=True,
        near_miss_dump="inconclusive",
    ),
    "finalization": Sample("finalization", "gil.py shutdown", "close_reporter", dump="possible"),
    "finalization-late-gil": Sample(
        "finalization", "gil.py late_gil", "LateUser::~LateUser", dump="possible"
    ),
    "finalization-late-state": Sample(
        "finalization", "gil.py late_state", "LateUser::~LateUser", dump="proven", crashes=True
    ),
    "finalization-deleted-state": Sample(
        "finalization", "gil.py deleted_state", "run_embedded_job", dump="proven", crashes=True
    ),
    "finalization-forced-exit": Sample(
        "finalization", "gil.py forced_exit", "poll_in_background", dump="proven", crashes=True
    ),
    "join-under-lock": Sample(
        "join-under-lock", "join_under_lock.cpp", "Flusher::stop Flusher::loop"
    ),
    "join-cycle": Sample(
        "join-cycle", "join_cycle.c", "read_stage sort_stage write_stage", dump="proven"
    ),
    "loader-lock": Sample(
        "loader-lock",
        "loader_lock.c",
        "start_plugin find_hook",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "signal-reentry": Sample(
        "signal-reentry",
        "signal_reentry.c",
        "on_hangup",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "fork-orphan": Sample("fork-orphan", "fork_orphan.c", "serve", dump=None),
    "atfork-handler": Sample("atfork-handler", "atfork_handler.c", "stop_pool", dump="possible"),
    "dead-owner": Sample(
        "dead-owner", "dead_owner.c", "print_stats", dump=None, near_miss="stalled"
    ),
    "pool-starvation": Sample(
        "pool-starvation", "pool_starvation.py", "build_page", "likely", None
    ),
    "python-lock": Sample(
        "python-lock", "python_lock.py Lock", "reserve cancel", dump=None, near_miss="stalled"
    ),
    "python-rlock": Sample(
        "python-lock", "python_lock.py RLock", "reserve cancel", dump=None, near_miss="stalled"
    ),
    "python-lock-in-worker": Sample("python-lock", "worker_lock.py", "load_item", "likely", None),
    "lost-wakeup": Sample(
        "lost-wakeup",
        "lost_wakeup.c",
        "await_load",
        "likely",
        "possible",
        near_miss="inconclusive",
        near_miss_dump="inconclusive",
    ),
    "pipe-deadlock": Sample("pipe-deadlock", "pipe_deadlock.py", "export", dump=None),
    "collective-mismatch": Sample(
        "collective-mismatch", "collectives.c barrier", "write_output", "likely", None, "mpicc"
    ),
    "collective-straggler": Sample(
        "mutex-reentry", "collectives.c lock", "write_output", dump=None, compiler="mpicc"
    ),
    "group-order": Sample("group-order", "training.py groups", "reduce_over", dump=None),
    "rendezvous-incomplete": Sample(
        "rendezvous-incomplete", "training.py too_few", "run_rank", "possible", None
    ),
    "wait-cycle": Sample(
        "wait-cycle",
        "wait_cycle.c",
        "consume publish",
        "likely",
        "possible",
        near_miss="inconclusive",
        near_miss_dump="inconclusive",
    ),
    "leaked-lock": Sample("leaked-lock", "leaked_lock.c", "main open_account", "possible", None),
    "queue-cycle": Sample("queue-cycle", "queue_cycle.py", "download extract", "possible", None),
    "pool-exhaustion": Sample(
        "pool-exhaustion", "pool_exhaustion.cpp", "load_prices", "possible", "possible"
    ),
    "dead-worker": Sample(
        "dead-worker",
        "dead_worker.c",
        "diffuse",
        "possible",
        "possible",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "exit-blocked": Sample(
        "exit-blocked", "exit_blocked.cpp", "Spooler::print_jobs", "possible", "possible"
    ),
    "loop-blocked": Sample("loop-blocked", "loop_blocked.py", "handle_request", dump=None),
    "pool-starvation-native": Sample(
        "pool-starvation",
        "pool_starvation.cpp",
        "bake_map",
        "likely",
        "possible",
        near_miss="stalled",
        near_miss_dump="inconclusive",
    ),
    "lock-order-spinning": Sample(
        "lock-order", "polled_locks.c spin", "rotate expire", "possible", "possible"
    ),
    "lock-order-retrying": Sample(
        "lock-order", "polled_locks.c retry", "rotate expire", "possible", None, flavour="debug"
    ),
    "unanswered-wait": Sample(
        "unanswered-wait",
        "stalls.c unanswered",
        "ask_licence_server",
        "possible",
        "possible",
        verdict="inconclusive",
    ),
    "slow-holder": Sample(
        "slow-holder", "stalls.c holder", "rebuild_index", dump=None, verdict="stalled"
    ),
    "silent-peer": Sample("silent-peer", "stalls.c peer", "download_rates", "possible", None),
    "busy-loop": Sample(
        "busy-loop", "stalls.c loop", "scan_records", "possible", None, verdict="no-deadlock"
    ),
    "lock-sites": Sample("lock-order", "lock_sites.cpp accounts", "transfer", dump=None),
    "lock-readers": Sample(
        "rwlock-reentry",
        "lock_sites.cpp readers",
        "Index::find",
        "possible",
        dump=None,
        flavour="debug",
        near_miss="stalled",
    ),
    "spin-lock-guard": Sample(
        "mutex-reentry", "lock_sites.cpp spin", "Arena::allocate", "possible", None, flavour="debug"
    ),
    "shared-mutexes": Sample(
        "lock-order", "across.c mutexes", "take_mutexes", dump=None, near_miss="stalled"
    ),
    "shared-dead-owner": Sample(
        "dead-owner", "across.c exit", "update_slot", dump=None, near_miss="stalled"
    ),
    "file-locks": Sample(
        "lock-order",
        "across.c files",
        "take_files",
        "possible",
        None,
        flavour="debug",
        near_miss="stalled",
    ),
    "socket-deadlock": Sample(
        "socket-deadlock", "across.c socket", "shake_hands", "possible", None
    ),
    "python-wrappers": Sample(
        "python-lock", "python_threads.py wrappers", "recount", "possible", None
    ),
    "python-producer": Sample("dead-worker", "python_threads.py producer", "total_rows", dump=None),
    "python-barrier": Sample("dead-worker", "python_threads.py barrier", "relax", "possible", None),
    "python-task-done": Sample(
        "lost-wakeup", "python_threads.py task_done", "task_done", "possible", None
    ),
    "python-permits": Sample(
        "pool-exhaustion", "python_threads.py permits", "fetch_part", dump=None, live="possible"
    ),
    "python-futures": Sample("task-cycle", "python_threads.py futures", "derive", dump=None),
    "python-leak": Sample("leaked-lock", "python_threads.py leak", "book", "possible", None),
    "python-join": Sample(
        "join-under-lock", "python_threads.py join_under_lock", "flush", dump=None
    ),
    "python-exit": Sample(
        "exit-blocked", "python_threads.py exit_queue", "send_mail", "possible", None
    ),
    "python-exit-flag": Sample(
        "exit-blocked", "python_threads.py exit_flag", "send_metrics", "possible", None
    ),
    "python-signal": Sample(
        "signal-reentry", "python_threads.py handler", "reload_settings", dump=None, live="likely"
    ),
    "python-regex": Sample(
        "busy-loop", "python_threads.py regex", "regex", "possible", None, verdict="no-deadlock"
    ),
    "task-cycle": Sample("task-cycle", "python_tasks.py locks", "move_stock", dump=None),
    "task-awaits": Sample("task-cycle", "python_tasks.py awaits", "render_footer", dump=None),
    "task-event": Sample("dead-worker", "python_tasks.py event", "predict", "possible", None),
    "task-thread-lock": Sample(
        "loop-blocked", "python_tasks.py thread_lock", "refresh_token", dump=None
    ),
    "task-own-server": Sample("loop-blocked", "python_tasks.py own_server", "probe", dump=None),
    "task-child": Sample("pipe-deadlock", "python_tasks.py child", "child", "possible", None),
    "process-join-first": Sample(
        "pipe-deadlock", "python_processes.py drain_late", "drain_late", dump=None
    ),
    "process-forkserver": Sample(
        "pipe-deadlock", "python_processes.py drain_late forkserver", "drain_late", dump=None
    ),
    "process-killed-worker": Sample(
        "dead-worker", "python_processes.py killed_worker", "killed_worker", "likely", None
    ),
    "process-forkserver-pool": Sample(
        "dead-worker",
        "python_processes.py killed_worker forkserver",
        "killed_worker",
        "likely",
        None,
    ),
    "process-killed-holder": Sample(
        "dead-owner", "python_processes.py killed_holder", "killed_holder", "likely", None
    ),
    "process-fork": Sample(
        "fork-orphan", "python_processes.py fork_under_lock", "register", "likely", None
    ),
    "process-locks": Sample("lock-order", "python_processes.py two_locks", "settle_up", dump=None),
    "database-lock": Sample(
        "database-lock", "service.py database", "pay_invoice write_audit", "possible", None
    ),
    "stuck-request": Sample(
        "stuck-request", "service.py upstream", "fetch_rates", "possible", None
    ),
    "loop-stalled": Sample("loop-stalled", "service.py loop", "fetch_rates", "possible", None),
    "crash": Sample("crash", "crash.c", "record_size", dump="proven", crashes=True),
    "contention": Sample(None, "contention.c"),
}


def command(name, flavour="debug", healthy=False, python=sys.executable):
    """Compile the sample, unless that is done, and return what runs it."""
    sample = SAMPLES[name]
    file, *arguments = sample.command.split()
    arguments += ["healthy"] * healthy
    source = PROGRAMS / file
    if file == "gil.py":
        return [python, str(source), str(extension(python).parent), *arguments]
    if source.suffix == ".py":
        return [python, str(source), *arguments]
    if source.suffix == ".rs":
        return [str(compiled(source, ["rustc", *RUST_FLAVOURS[flavour]])), *arguments]
    compiler = sample.compiler or ("gcc" if source.suffix == ".c" else "g++")
    flags = [
        *compiler.split(),
        *FLAVOURS[flavour],
        "-pthread",
        *["-std=c++17"] * ("++" in compiler),
    ]
    if "PLUGIN" in source.read_text():
        arguments.insert(
            0, str(compiled(source, [*flags, "-shared", "-fPIC", "-DPLUGIN"], "libplugin.so"))
        )
    launcher = [*MPIRUN, "-n", "3"] if compiler == "mpicc" else []
    return [*launcher, str(compiled(source, flags)), *arguments]


def extension(python=sys.executable):
    import pybind11

    script = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = subprocess.check_output([python, "-c", script], text=True).strip()
    flags = [
        "g++",
        "-std=c++17",
        "-O1",
        "-g1",
        "-fvisibility=hidden",
        "-shared",
        "-fPIC",
        "-pthread",
    ]
    return compiled(
        PROGRAMS / "extension.cpp",
        [*flags, "-I", headers, "-I", pybind11.get_include()],
        "extension.so",
    )


def compiled(source, compiler, name=None):
    content = (
        repr((compiler, str(source))).encode()
        + source.read_bytes()
        + (PROGRAMS / "sample.h").read_bytes()
    )
    output = (
        cache_folder()
        / "samples"
        / hashlib.sha256(content).hexdigest()[:12]
        / (name or source.stem)
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    with (output.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            subprocess.run([*compiler, str(source), "-o", f"{output}.partial"], check=True)
            Path(f"{output}.partial").replace(output)
        elif output.stat().st_mtime < source.stat().st_mtime:  # as after a fresh checkout
            output.touch()
    return output


@contextlib.contextmanager
def running(arguments, settle=0.5, **options):
    """Yield the process once it has said that it is ready; afterwards, end all that it started."""
    options = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "start_new_session": True,
        **options,
    }
    with subprocess.Popen(arguments, **options) as process:
        try:
            if (
                not select.select([process.stdout], [], [], 60)[0]
                or b"ready" not in process.stdout.readline()
            ):
                raise RuntimeError(f"{arguments} did not get ready")
            time.sleep(settle)
            yield process
        finally:
            for pid in procfs.with_descendants([process.pid]) if process.returncode is None else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    with running(command(sys.argv[1], healthy="healthy" in sys.argv[2:])) as hung:
        input(f"Try `triage attach {hung.pid}`. Enter ends it. ")
