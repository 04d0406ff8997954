"""Under `triage run`, a healthy command lives and acts as it would without it."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from samples.hang import command, running
from tests.support import NOBODY, TRIAGE, eventually, is_gone, patched, program, report, triage
from triage.capture.linux import procfs

RUN = [*TRIAGE, "run", "--"]
PYTHON_SELF_PIPE = """
import os, signal
ours, theirs = os.pipe()
signal.signal(signal.SIGINT, lambda *_: os.write(theirs, b"x"))
print("ready", flush=True)
os.read(ours, 1)
"""
COUNTS_SIGNALS = """
import signal, sys
number = int(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, {number})
print("ready", flush=True)
count = bool(signal.sigtimedwait({number}, 20))
while signal.sigtimedwait({number}, 1): count += 1
sys.exit(40 + count)
"""


def accused():
    binary = program("accused.c")
    numbers = signal.SIGINT, signal.SIGPIPE, signal.SIGTRAP, signal.SIGRTMIN + 3
    modes = ["fork-holding-lock", "latch", "beside-pthread", "semaphore-on-stack"]
    modes += ["in-flight", "undumpable-writer", "undumpable-writer orphan"]
    modes += [f"self-pipe {int(number)}" for number in numbers]
    return {
        **{mode: [binary, *mode.split()] for mode in modes},
        "static and stripped": [program("accused.c", "-static", "-s"), "beside-pthread"],
        "Python's self-pipe": [sys.executable, "-c", PYTHON_SELF_PIPE],
    }


@pytest.mark.root
def test_programs_with_the_shape_of_a_deadlock_survive_and_are_not_accused():
    def outcome(arguments):
        with running(
            [*NOBODY, *TRIAGE, "run", "--kill-on-deadlock", *arguments], settle=6
        ) as wrapper:
            verdict = wrapper.poll() or report("attach", wrapper.pid, prefix=NOBODY)["verdict"]
            return verdict in ("no-deadlock", "stalled", "inconclusive")

    programs = accused()
    with ThreadPoolExecutor(4) as pool:
        outcomes = dict(zip(programs, pool.map(outcome, programs.values()), strict=True))
    assert outcomes == dict.fromkeys(programs, True)


def test_a_write_that_a_handler_would_interrupt_is_left_to_run():
    script = "import os, signal\nsignal.signal(10, print)\nos.write(os.pipe()[1], bytes(1 << 20))"
    done = triage("run", "--timeout=4", "--kill-on-deadlock", sys.executable, "-c", script)
    assert "DEADLOCK (likely)" in done.stderr and "has deadlocked" not in done.stderr


def test_a_reader_with_the_only_write_end_and_no_handler_is_ended():
    done = triage("run", "--kill-on-deadlock", program("accused.c"), "self-pipe", 0)
    assert (done.returncode, "has deadlocked" in done.stderr) == (124, True)


def test_a_command_that_ends_during_its_diagnosis_keeps_its_status():
    slow = "import time\nfrom triage.run import watcher\nwatcher.Watcher.diagnose = lambda _: time.sleep(3)"
    done = triage("run", "--timeout=0.5", "--", "sh", "-c", "sleep 1; exit 7", base=patched(slow))
    assert (done.returncode, done.stderr) == (7, "")


def test_a_fault_in_the_watcher_leaves_the_command_running():
    broken = "from triage.capture.linux import procfs\nprocfs.sample = lambda *_: {}['SigBlk']"
    done = triage("run", "--", "sh", "-c", "sleep 4; exit 7", base=patched(broken))
    assert done.returncode == 7 and "Watching failed (KeyError" in done.stderr
    assert triage("run", "--timeout=2", "--", "sleep", 60, base=patched(broken)).returncode == 124


def test_children_inherited_from_the_shell_are_left_alone(tmp_path):
    # The second is orphaned while the command runs.
    script = 'sleep 60 & echo $! >ids; (sleep 60 & echo $! >>ids; sleep 1) & exec "$@" sleep 2'
    subprocess.run(["sh", "-c", script, "sh", *RUN], cwd=tmp_path, check=True)
    inherited = [int(pid) for pid in (tmp_path / "ids").read_text().split()]
    alive = [pid for pid in inherited if not is_gone(pid)]
    for pid in alive:
        os.kill(pid, signal.SIGKILL)
    assert len(alive) == 2


def test_a_filter_of_the_commands_own_may_finish(tmp_path):
    slow = triage("run", "--", "bash", "-c", "seq 9 > >(sleep 4; tail -n 1)")
    assert (slow.stdout, slow.stderr) == ("9\n", "")
    killing = ["run", "--kill-children", "bash", "-c"]
    quick = triage(*killing, "seq 9 > >(sleep 0.5; tail -n 1 >last)", cwd=tmp_path)
    assert ((tmp_path / "last").read_text(), quick.stderr) == ("9\n", "")
    assert "Ending sleep" in triage(*killing, "sleep 60 >&- 2>&- &").stderr


@pytest.mark.parametrize(("target", "count"), [("$PPID", 1), ("$$", 0)])
def test_a_signal_to_the_parent_reaches_it(target, count):
    inner = f"trap : USR1; kill -USR1 {target}"
    script = f'trap "echo got" USR1; "$@" sh -c \'{inner}\' & wait $!; wait'
    said = subprocess.check_output(["bash", "-c", script, "bash", *RUN], text=True)
    assert said.count("got") == count


def test_a_watchdog_in_the_shell_is_left_to_act(tmp_path):
    watchdog = "until [ -e r.json ]; do sleep 1; done; sleep 1; kill $hung"
    script = f'"$@" & hung=$!; ({watchdog}) & wait $hung; exit 7'
    shell = "bash", "-c", script, "bash", *command("lock-order")
    done = triage("run", "--kill-on-deadlock", "-o", "r.json", *shell, cwd=tmp_path)
    assert done.returncode == 7 and "left to run" in done.stderr


def test_a_script_needs_no_first_line(tmp_path):
    (script := tmp_path / "script").write_text("exit 7")
    script.chmod(0o755)
    assert triage("run", "--", script).returncode == 7


@pytest.mark.parametrize("flags", [[], ["--leave-children"]])
def test_a_daemon_is_left_alone(flags):
    script = "setsid sleep 60 >/dev/null 2>&1 & echo $!"
    daemon = int(triage("run", *flags, "--", "sh", "-c", script).stdout)
    assert not is_gone(daemon)
    os.kill(daemon, signal.SIGKILL)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGPIPE, signal.SIGABRT, signal.SIGPWR, signal.SIGRTMIN + 5]
)
def test_a_signal_arrives_once(send, number):
    with running([*RUN, sys.executable, "-c", COUNTS_SIGNALS, str(int(number))], 0) as wrapper:
        send(wrapper.pid, number)
        assert wrapper.wait(30) == 41


def test_a_signal_to_the_group_does_not_stand_for_the_next_one():
    with running([*RUN, sys.executable, "-c", COUNTS_SIGNALS, "15"], settle=0) as wrapper:
        os.killpg(wrapper.pid, signal.SIGTERM)
        time.sleep(0.3)
        wrapper.terminate()
        assert wrapper.wait(30) == 42


def test_a_group_signal_follows_a_command_that_left_the_group():
    counting = [sys.executable, "-c", COUNTS_SIGNALS, "15"]
    with running([*RUN, "setsid", *counting], settle=0) as wrapper:
        os.killpg(wrapper.pid, signal.SIGTERM)
        assert wrapper.wait(30) == 41


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_wrapper_stops_and_goes_on_with_the_command(send):
    with running([*RUN, "sh", "-c", "echo ready; kill -STOP $$; exit 7"], settle=0) as wrapper:
        assert eventually(lambda: procfs.status(wrapper.pid)["State"][0] == "T")
        time.sleep(1.2)  # past the wrapper's next check
        send(wrapper.pid, signal.SIGCONT)
        assert wrapper.wait(20) == 7


def test_a_command_that_stays_stopped_still_times_out():
    done = triage("run", "--timeout=1", "--", "sh", "-c", "kill -STOP $$")
    assert done.returncode == 124 and "stopped" in done.stderr


@pytest.mark.parametrize("setup", [":", "trap '' PIPE XFSZ INT HUP", "export LC_CTYPE=C"])
def test_it_starts_with_the_same_environment_and_signals(setup):
    def seen(*wrapper):
        shows = '"$@" env; "$@" grep ^Sig[BI] /proc/self/status; "$@" ls /proc/self/fd; :'
        script = ["sh", "-c", f"{setup}; {shows}", "sh", *wrapper]
        return subprocess.check_output(script, env={"PATH": os.environ["PATH"]}, text=True)

    assert sorted(seen(*RUN).splitlines()) == sorted(seen().splitlines())


def test_a_closed_stream_is_seen_to_be_closed():
    with running([*RUN, "sh", "-c", "echo ready; exec sleep 600 >&-"], settle=0) as wrapper:
        assert (wrapper.stdout.read(), wrapper.poll()) == (b"", None)


def test_killing_the_wrapper_ends_the_whole_tree():
    with running([*RUN, *command("fork-orphan", healthy=True)]) as wrapper:
        tree = procfs.with_descendants([wrapper.pid])
        wrapper.kill()
        wrapper.wait()
    assert len(tree) == 4 and eventually(lambda: all(map(is_gone, tree)))


@pytest.mark.root
def test_the_audit_disturbs_no_child(tmp_path):
    (source := tmp_path / "empty.c").write_text("int main(void) { return 0; }")
    subprocess.run(["gcc", "-fsanitize=address", source, "-o", tmp_path / "checked"], check=True)
    subprocess.run(["musl-gcc", source, "-o", tmp_path / "on-musl"], check=True)
    script = "./checked && ./on-musl && setpriv --reuid=65534 true"
    private = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    for _ in ("builds the shim", "finds it truncated"):
        done = triage("run", "--audit-gil", "--", "sh", "-c", script, cwd=tmp_path, env=private)
        assert (done.returncode, done.stderr) == (0, "")
        (cached,) = tmp_path.glob("triage/audit-*")
        os.truncate(cached, 5000)
