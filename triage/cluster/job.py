"""`triage job`: captures every node through the job's own launcher, and merges the results."""

import contextlib
import os
import selectors
import shlex
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from triage import catalogue as catalogues
from triage.cluster.envelope import Collector
from triage.cluster.node import NO_MATCH, Reply, Request
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.model.snapshot import Snapshot
from triage.names import listed
from triage.one_file import own_command
from triage.pipeline.diagnose import diagnose

_MOST_NAMED = 16


def diagnose_job(
    via: str,
    node_triage: str | None,
    match: str,
    timeout: float,
    debugger: str,
    stop: bool,
    catalogue: Sequence[Path],
    progress: Callable[[str], None],
) -> Diagnosis:
    known = catalogues.load(catalogue)
    request = msgspec.json.encode(Request(match, debugger, stop)).hex()
    replies: dict[str, Reply] = {}
    chatter: deque[str] = deque(maxlen=6)
    collector = Collector()
    program = [node_triage] if node_triage else own_command()
    with _launched(via, [*program, "node", request]) as launcher:
        deadline = time.monotonic() + timeout
        for line in _lines(launcher, deadline):
            for message in collector.feed(line):
                with contextlib.suppress(msgspec.MsgspecError):
                    reply = msgspec.json.decode(message, type=Reply)
                    if reply.snapshot or reply.error or reply.sender not in replies:
                        replies[reply.sender] = reply
            if any(map(str.isalnum, line)) and "@triage" not in line:
                chatter.append(line.strip()[:200])
            done = sum(bool(reply.snapshot or reply.error) for reply in replies.values())
            progress(f"{done} of {len(replies)} nodes captured")
        timed_out = time.monotonic() >= deadline

    silence = f"did not finish within {timeout:g} s" if timed_out else "was cut off"
    warnings = [
        f"Node {r.host} was not captured: {(r.error or silence).rstrip('.')}."
        for r in replies.values()
        if not r.snapshot
    ]
    unread = [f"node {r.host}" for r in replies.values() if not r.snapshot and r.error != NO_MATCH]
    if timed_out or launcher.returncode:
        ending = "timed out" if timed_out else f"exited with status {launcher.returncode}"
        heard = listed(sorted({reply.host for reply in replies.values()}), _MOST_NAMED) or "none"
        warnings.append(f"The launcher {ending}, so nodes may be missing; {heard} answered.")
        unread.append("the nodes that did not answer")
        warnings += [f"The launcher said: {' '.join(chatter)}"] * bool(chatter)
    snapshots = [reply.snapshot for reply in replies.values() if reply.snapshot]
    if not snapshots:
        advice = "Check --via and --match, and that every node has triage at this path."
        advice += " --node-triage names another."
        if timed_out and not replies:
            advice += " mpirun starts nothing until all its nodes answer: try fewer, or clush."
        raise TriageError(" ".join(["No node sent a capture.", *warnings, advice]))
    # A launcher may start several copies on one node.
    processes = {(p.host, p.pid): p for snapshot in snapshots for p in snapshot.processes}.values()
    warnings += dict.fromkeys(text for snapshot in snapshots for text in snapshot.warnings)
    ordered = sorted(processes, key=lambda p: (p.rank is None, p.rank, p.host, p.pid))
    if ordered:
        ordered[0] = replace(ordered[0], unread=(*ordered[0].unread, *unread))
    return diagnose(Snapshot(tuple(ordered), warnings=tuple(warnings)), known)


@contextlib.contextmanager
def _launched(via: str, command: list[str]) -> Iterator["subprocess.Popen[bytes]"]:
    try:
        launcher = subprocess.Popen(
            [*shlex.split(via), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise TriageError(f"Cannot run the launcher {via!r}: {error}.") from error
    with launcher:
        try:
            yield launcher
        finally:
            # SIGTERM first, so that it can take down what it started on other nodes.
            for patience, number in ((1, signal.SIGTERM), (3, signal.SIGKILL)):
                try:
                    launcher.wait(patience)
                except subprocess.TimeoutExpired:
                    os.killpg(launcher.pid, number)


def _lines(launcher: "subprocess.Popen[bytes]", deadline: float) -> Iterator[str]:
    """Yields the lines of both streams, and an empty one now and then to keep progress showing."""
    with selectors.DefaultSelector() as selector:
        for stream in filter(None, (launcher.stdout, launcher.stderr)):
            selector.register(stream, selectors.EVENT_READ, bytearray())
        while selector.get_map() and (left := deadline - time.monotonic()) > 0:
            for key, _ in selector.select(min(left, 0.5)):
                data = os.read(key.fd, 1 << 16)
                *lines, key.data[:] = (key.data + (data or b"\n")).split(b"\n")
                yield from (line.decode(errors="replace") for line in lines)
                if not data:
                    selector.unregister(key.fileobj)
            yield ""
