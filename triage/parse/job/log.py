"""A job's log -> what it says of each rank."""

import re
import signal
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from triage.model.job import (
    DEFAULT_GROUP,
    EVERY_RANK,
    MONITORED_BARRIER,
    Collective,
    ProcessGroup,
    Raised,
)
from triage.model.snapshot import Frame
from triage.parse.frames.grammar import FrameGrammar
from triage.parse.job.exceptions import raised_through
from triage.parse.job.log_errors import Failure, failure_in, watchdog_timeout
from triage.parse.job.log_lines import Line, Source, lines_of

# A text with none of these says nothing of a job.
_SIGNS = ("torch", "NCCL", "gloo", "[rank")
_GRAMMAR = FrameGrammar("traceback")
_TRACEBACK = "Traceback (most recent call last):"
_EXCEPTION = re.compile(r"((?:\w+\.)*_?[A-Z]\w*)(?:: ?(.*))?$")
_SPAWNED = re.compile(r"-- Process (\d{1,5}) terminated with the following error")
# `[PG ID 2 PG GUID 3(tensor) Rank 1]`, `[PG 0 (default_pg) Rank 1]` or `[Rank 1]`
_GROUP = re.compile(
    r"\[(?:PG (?:ID \d+ PG GUID (\w{1,64})|(\d{1,9}) ?)(?:\(([^)]{0,99})\))? ?)?Rank (\d{1,5})\]"
)
_COUNTERS = re.compile(
    r"(?:at NCCL work|at work(?: sequence id)?): (\d{1,18})\b|Received a .{0,40}signal"
)
_ENQUEUED = re.compile(r"[Ll]ast enqueued (?:NCCL )?work: (-?\d{1,18})\b")
_COMPLETED = re.compile(r"last completed (?:NCCL )?work: (-?\d{1,18})\b")
_PEERS_KEY = re.compile(r"keys: /default_pg/0//cpu//0/(\d{1,5})\b")
_CALL_SITE = re.compile(r"#(\d{1,3}) (\S{1,200}) from (\S{1,999}):(\d{1,9})$")
_NOT_JOINED = re.compile(r"\[((?:\d{1,5}, ){0,999}\d{1,5})\] finished collective #\d+, but didn't")
# torchrun's summary: `rank : 5 (local_rank: 1)`, and then `exitcode : -9 (pid: 70)`.
_LISTED_RANK = re.compile(r"\brank +: (\d{1,5}) \(local_rank: \d")
_EXIT_CODE = re.compile(r"\bexitcode +: (-?\d{1,3}) \(pid")
_STUCK_WATCHDOG = "had a stuck watchdog, which points at a blocked CUDA call or the GIL"
_REMARKS = {
    "watchdog got stuck for": _STUCK_WATCHDOG,
    "Heartbeat monitor timed out": _STUCK_WATCHDOG,
    "Could not acquire GIL within": "had a thread that kept the GIL",
    "op.preamble.length <= op.nbytes": "was aborted by gloo, as a peer's tensor had another size",
}
_LAUNCHERS = ("/distributed/launcher/api.py", "/torch/multiprocessing/spawn.py")
_DEEPEST = 1000


@dataclass
class LoggedRank:
    failure: Failure | None = None  # its first; the later ones are fallout
    frames: tuple[Frame, ...] = ()  # of that
    raised: Raised | None = None  # before that
    default_group: ProcessGroup | None = None
    group: ProcessGroup | None = None  # of the failure
    remarks: dict[str, None] = field(default_factory=dict)
    is_launcher: bool = False

    @property
    def shows_hang(self) -> bool:
        return bool(self.failure or self.default_group or _STUCK_WATCHDOG in self.remarks)


@dataclass
class JobLog:
    name: str
    ranks: dict[int, LoggedRank] = field(default_factory=dict)
    unnumbered: list[LoggedRank] = field(default_factory=list)
    hides_ranks: bool = False  # its launcher prints the error of one rank for all

    @property
    def shows_hang(self) -> bool:
        return any(each.shows_hang for each in (*self.ranks.values(), *self.unnumbered))


@dataclass
class _Stream:
    """The lines that have the same prefixes."""

    rank: int | None = None  # from a line that says so
    margin: int | None = None  # of the traceback that is being read
    frames: list[Frame] = field(default_factory=list)  # outermost first
    listed: int | None = None  # the rank whose exit code comes next
    said: LoggedRank = field(default_factory=LoggedRank)  # as long as its rank is not known


def job_log_in(text: str, name: str, named_rank: int | None) -> JobLog:
    reader = _Reader(name)
    for line in lines_of(text) if any(sign in text for sign in _SIGNS) else ():
        if line.text:
            reader.read(line)
    return reader.finished(named_rank)


class _Reader:
    def __init__(self, name: str) -> None:
        self._log = JobLog(name)
        self._streams: dict[tuple[Source, int | None], _Stream] = {}
        self._global_ranks: dict[Source, set[int]] = {}
        self._call_site_of: dict[Source, LoggedRank] = {}
        self._failed_before_restart: set[int] = set()

    def read(self, line: Line) -> None:
        stream = self._streams.setdefault((line.source, line.rank), _Stream(line.rank))
        text = line.text
        if line.rank is not None:
            self._global_ranks.setdefault(line.source, set()).add(line.rank)
        if "across cluster]" in text:
            self._log.hides_ranks = True
            text = text.partition(" [repeated ")[0]
        if text.endswith("Stack trace of the failed collective:"):  # its lines have no prefix
            self._call_site_of[line.source] = self._of(stream)
        elif text.endswith(_TRACEBACK):
            self._forget_earlier_attempt(line.rank)
            stream.margin, stream.frames = len(text) - len(_TRACEBACK), []
        elif "Rank " in text and (group := _GROUP.search(text)) and "Error: " not in text:
            self._read_nccl(text, group, line, stream)
        elif stream.margin is not None:
            self._read_traceback(text[stream.margin :], stream)
        else:
            self._read_other(text, line, stream)

    def finished(self, named_rank: int | None) -> JobLog:
        """Gives a rank to what was said with no `[rank3]:` before it."""
        log = self._log
        has_nodes = any(len(ranks) > 1 for ranks in self._global_ranks.values())
        tasks = {source.task for source, _ in self._streams}
        for (source, _), stream in self._streams.items():
            if stream.said == LoggedRank():
                continue
            known = self._global_ranks.get(source, set())
            is_one_process = source != Source() and len(known) == 1
            guesses = (
                *(known if is_one_process else ()),
                source.local_rank if len(tasks) == 1 else None,
                None if has_nodes or source.local_rank is not None else source.task,
                named_rank,
            )
            rank = next((each for each in guesses if each is not None), None)
            if rank is None or stream.said.is_launcher:
                log.unnumbered.append(stream.said)
            else:
                log.ranks[rank] = joined(log.ranks.get(rank), stream.said)
        return log

    def _of(self, stream: _Stream, rank: int | None = None) -> LoggedRank:
        rank = stream.rank if rank is None else rank
        return stream.said if rank is None else self._log.ranks.setdefault(rank, LoggedRank())

    def _forget_earlier_attempt(self, rank: int | None) -> None:
        """torchrun has restarted the job if a rank fails again after its report."""
        if rank in self._failed_before_restart:
            self._log.ranks.clear()
            self._failed_before_restart.clear()

    def _read_traceback(self, text: str, stream: _Stream) -> None:
        code = text.lstrip()
        if code.startswith('File "'):
            if (frame := _frame_in(code)) and len(stream.frames) < _DEEPEST:
                stream.frames.append(frame)
        elif stream.frames and code == text and (found := _EXCEPTION.match(text)):
            self._take_exception(found[1], found[2], stream)
            stream.margin = None
        elif stream.frames and stream.frames[-1].source is None and code.strip("^~ "):
            stream.frames[-1] = replace(stream.frames[-1], source=code[:300])

    def _take_exception(self, kind: str, message: str | None, stream: _Stream) -> None:
        frames, said = tuple(reversed(stream.frames)), self._of(stream)
        is_torchs = "/torch/" in (frames[0].file or "") or "gloo" in (message or "")
        failure = failure_in(f"{kind}: {message}") if is_torchs else None
        is_launchers = any(_is_in_launcher(frame) for frame in frames)
        # Before a job has its group, its ranks share one stream, and only the first counts them.
        counts_ranks = failure and failure.world_size and stream.rank is None
        if (said.failure and not counts_ranks) or (is_launchers and not failure):
            said.frames = said.frames or (frames if failure else ())
        elif failure:
            said.failure, said.frames, said.is_launcher = failure, frames, is_launchers
            if key := _PEERS_KEY.search(message or ""):
                said.remarks[f"had not heard from rank {key[1]}, which may itself have waited"] = (
                    None
                )
        elif said.raised is None:
            said.raised = raised_through(frames, kind.rpartition(".")[2], message)

    def _read_nccl(self, text: str, found: re.Match[str], line: Line, stream: _Stream) -> None:
        group = _group_in(found)
        # The rank in these lines is the one within the group.
        is_global = (
            found[1] is None and found[2] is None if group is None else group.name == DEFAULT_GROUP
        )
        is_anyones = line.rank is None and line.source.actor is None and is_global
        said = self._of(stream, int(found[4]) if is_anyones and not self._global_ranks else None)
        if failure := watchdog_timeout(text) or _barrier_failure(text):
            said.failure = said.failure or failure
        if counters := _COUNTERS.search(text):
            _take_counters(said, text, group, counters[1])
        said.remarks |= {words: None for sign, words in _REMARKS.items() if sign in text}

    def _read_other(self, text: str, line: Line, stream: _Stream) -> None:
        if "#" in text and (found := _CALL_SITE.search(text)):
            said = self._call_site_of.get(line.source)
            if said and len(said.frames) == int(found[1]):
                said.frames += (Frame(found[2], file=found[3], line=int(found[4]), python=True),)
        elif "#" in text and (found := _NOT_JOINED.search(text)):
            late = tuple(map(int, found[1].split(", ")))
            for each in (each for each in self._log.ranks.values() if each.failure):
                each.failure = each.failure and _with_call(each.failure, late=late)
        elif "rank" in text and (found := _LISTED_RANK.search(text)):
            stream.listed = int(found[1])
        elif "exitcode" in text:
            self._read_exit(text, stream)
        elif "-- Process " in text and (found := _SPAWNED.search(text)):
            stream.rank, self._log.hides_ranks = int(found[1]), True
        elif failure := watchdog_timeout(text):
            said = self._of(stream)
            said.failure = said.failure or (failure if stream.rank is not None else None)
        elif remarks := [words for sign, words in _REMARKS.items() if sign in text]:
            self._of(stream).remarks |= dict.fromkeys(remarks)

    def _read_exit(self, text: str, stream: _Stream) -> None:
        if stream.listed is not None and (found := _EXIT_CODE.search(text)):
            said = self._of(stream, stream.listed)
            said.remarks |= dict.fromkeys(_ending(int(found[1]), said))
        elif "failed (exitcode" in text:
            ranks = self._log.ranks.items()
            self._failed_before_restart |= {rank for rank, said in ranks if said.failure}


def joined(first: LoggedRank | None, second: LoggedRank) -> LoggedRank:
    """What two streams or two files say of one rank."""
    if first is None:
        return second
    with_failure = first if first.failure else second
    return LoggedRank(
        with_failure.failure,
        with_failure.frames or second.frames,
        first.raised or second.raised,
        first.default_group or second.default_group,
        with_failure.group,
        first.remarks | second.remarks,
    )


@lru_cache(maxsize=1 << 12)
def _frame_in(text: str) -> Frame | None:
    return _GRAMMAR.frame(text, python=True)


def _is_in_launcher(frame: Frame) -> bool:
    """The function that mp.spawn runs in each rank is in the launcher's file."""
    return frame.function != "_wrap" and any(path in (frame.file or "") for path in _LAUNCHERS)


def _barrier_failure(text: str) -> Failure | None:
    failure = failure_in(text) if "failed to pass monitoredBarrier" in text else None
    return failure and _with_call(failure, operation=MONITORED_BARRIER)


def _group_in(found: re.Match[str]) -> ProcessGroup | None:
    """A bare number is the group's name only with a description; before, it was a local id."""
    name = found[1] or (found[2] if found[3] or found[2] == DEFAULT_GROUP else None)
    if name is None:
        return None
    members = EVERY_RANK if name == DEFAULT_GROUP else None
    return ProcessGroup(name, found[3], members, queues=True)


def _take_counters(
    said: LoggedRank, text: str, group: ProcessGroup | None, failed: str | None
) -> None:
    """A dump signal has the counters of the default group, whichever group has timed out."""
    enqueued, completed = _ENQUEUED.search(text), _COMPLETED.search(text)
    if group is None or enqueued is None or completed is None:
        return
    issued = max(int(enqueued[1]), 0)
    group = replace(group, issued=issued, finished=min(max(int(completed[1]), 0), issued))
    if failed is None:
        said.default_group = said.default_group or group
    elif said.group is None:
        failure = said.failure or Failure(Collective(number=int(failed)))
        if failure.call.number in (int(failed), None):
            said.failure, said.group = _with_call(failure, group=group.name), group


def _with_call(failure: Failure, **changes: object) -> Failure:
    return failure._replace(call=replace(failure.call, **changes))


def _ending(status: int, said: LoggedRank) -> list[str]:
    """torchrun sends SIGTERM to the ranks that outlive the first, and the watchdog aborts."""
    if said.failure or said.raised:
        return []
    if status == -signal.SIGTERM:
        return ["ran on until torchrun ended it"]
    names = {9: "SIGKILL, as by the kernel when memory runs out", 6: "SIGABRT", 11: "SIGSEGV"}
    if status < 0:
        return [f"was killed by {names.get(-status, f'signal {-status}')}"]
    return [f"exited with status {status}"]
