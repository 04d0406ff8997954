"""What the errors of gloo, NCCL and the store say of the call that a rank waited in."""

import re
from typing import NamedTuple

from triage.model.job import DEFAULT_GROUP, JOINS_JOB, PAIRWISE, Collective
from triage.parse.job.operations import EQUALLY_SIZED, operation_in

# `Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=8,
# NumelOut=8, Timeout(ms)=600000) ran for 600012 milliseconds`
_WORK = re.compile(
    r"(?:operation timeout|blocking wait).{0,20}?WorkNCCL\(SeqNum=(\d{1,18}), OpType=(\w+)"
    r"(?:, NumelIn=(\d{1,18})\b)?.{0,200}?Timeout\(ms\)=(\d{1,12})"
)
# With TORCH_DISTRIBUTED_DEBUG=DETAIL. The rank's own call comes first.
_FINGERPRINT = re.compile(r"CollectiveFingerPrint\((?:SequenceNumber=\d+,? ?)?OpType=(\w+)")
_MONITORED = re.compile(
    r"Ranks? ((?:\d{1,5}, ){0,9999}\d{1,5}) failed to pass monitoredBarrier in (\d{1,12}) ms"
)
_CLIENTS = re.compile(r"after (\d{1,9}) seconds waiting for clients\. (\d{1,5})/(\d{1,5}) clients")
_STORE_BARRIER = re.compile(r"store based barrier.{0,200}?world_size=(\d{1,5}), \w+=(\d{1,5})")
_COMMUNICATOR = re.compile(r"is setting up NCCL communicator and retr[ie]{2}ving ncclUniqueId")
_MILLISECONDS = re.compile(
    r"(?:Timed out waiting |wait timeout after |timed out after )(\d{1,12})ms"
)
_OTHER_TIMEOUTS = (
    "Socket Timeout", "client socket has timed out", "successfully reached monitoredBarrier",
    "Operation timed out!", "Wait timeout",
)  # fmt: skip
# A rank gets these when another has gone, so it need not have waited at all.
_FALLOUT = (
    "Connection closed by peer", "Connection reset by peer", "timeout caused pair closure",
    "NCCL communicator was aborted", "remote process exited", "Failed to recv, got 0 bytes",
    "Broken pipe",
)  # fmt: skip


class Failure(NamedTuple):
    call: Collective
    seconds: float = 0  # for which it had waited
    world_size: int | None = None


def watchdog_timeout(line: str) -> Failure | None:
    if "WorkNCCL(" not in line or not (found := _WORK.search(line)):
        return None
    operation = operation_in(found[2])
    # The number of a send counts the rank's own sends and receives.
    number = None if operation in PAIRWISE else int(found[1])
    size = int(found[3]) if found[3] and operation in EQUALLY_SIZED else None
    return Failure(Collective(operation, number=number, size=size), int(found[4]) / 1000)


def failure_in(error: str) -> Failure | None:
    """Returns None for an exception that has nothing to do with other ranks."""
    if failure := watchdog_timeout(error):
        return failure
    if found := _MONITORED.search(error):
        late = tuple(map(int, found[1].split(", ")))
        return Failure(Collective(late=late), int(found[2]) / 1000)
    if found := _FINGERPRINT.search(error):
        return Failure(Collective(operation_in(found[1])))
    if found := _CLIENTS.search(error):
        call = Collective(JOINS_JOB, DEFAULT_GROUP, joined=int(found[2]))
        return Failure(call, int(found[1]), int(found[3]))
    if found := _STORE_BARRIER.search(error):
        return Failure(Collective(JOINS_JOB, joined=int(found[2])), world_size=int(found[1]))
    if _COMMUNICATOR.search(error) or "RendezvousTimeoutError" in error:
        return Failure(Collective(JOINS_JOB), _seconds(error))
    if _seconds(error) or any(text in error for text in (*_OTHER_TIMEOUTS, *_FALLOUT)):
        return Failure(Collective(), _seconds(error))
    return None


def _seconds(error: str) -> float:
    found = _MILLISECONDS.search(error)
    return int(found[1]) / 1000 if found else 0
