"""Removes what should not be posted in public: argument values, home folders and host names."""

import re
import socket
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from triage.model.diagnosis import Diagnosis
from triage.model.snapshot import Process, calls_of
from triage.names import base_name, shorten
from triage.parse.clean.lookalikes import is_prose
from triage.saved import records
from triage.saved.json import from_records, to_records

_HOMES = r"(?:/(?:var/|export/|usr/)?home\d*|/Users|[A-Z]:\\Users)[/\\]"
# A user's folder may have spaces in its name, up to the next slash.
_USER = r"(?:[^/\\\s]+(?: [^/\\\s]+){1,2}(?=[/\\]|$)|[^/\\\s]+)"
_HOME = rf"{_HOMES}{_USER}|(?<![\w.])/root\b"
_ADDRESS = re.compile(r"(?<![0-9a-f])(?:0x)?([0-9a-f]{6,16})\b")
_PLACE = re.compile("[/:@]")  # `a unix socket` and `[eventfd]` tell nothing
_QUOTES_A_LOG = re.compile(r"^(The launcher said|Left out \S+ frame-like [^:]*):.*", re.DOTALL)
_NODE = re.compile(r"^Node (\S+)")
_DROPPED: dict[str, object] = {
    "arguments": None,
    "input": None,
    "unreadable": [],
    "owners": [],
    "mentions": [],
    "message": None,
}
_ENUMERATED = {
    "verdict", "rule", "severity", "confidence", "basis", "state", "kind", "origin", "gil",
    "activity", "owner_fate", "example", "role", "action", "assumption",
}  # fmt: skip


def redacted(diagnosis: Diagnosis) -> Diagnosis:
    hosts = [process.host for process in diagnosis.processes if process.host]
    hosts += [found[1] for warning in diagnosis.warnings if (found := _NODE.match(warning))]
    hosts += [socket.gethostname()]
    aliases = {host: f"host-{count}" for count, host in enumerate(dict.fromkeys(hosts), 1)}
    aliases |= {host.partition(".")[0]: alias for host, alias in aliases.items()}
    either = "|".join(map(re.escape, sorted(filter(None, aliases), key=len, reverse=True)))
    host_name = re.compile(rf"(?<![\w:])(?:{either})(?![\w(]|::)")
    own_home = str(Path("~").expanduser())
    home = re.compile(_HOME + (rf"|{re.escape(own_home)}\b" if len(own_home) > 1 else ""))
    commands = {process.command for process in diagnosis.processes if process.command}
    log_text = _log_text_in_frames(diagnosis)
    ends = _aliases_of_endpoints(diagnosis) | _without_exception_messages(diagnosis)
    locks = _lock_addresses(diagnosis)
    scrubbed: dict[str, str] = {}

    def scrub(text: str) -> str:
        if text not in scrubbed:
            clean = _QUOTES_A_LOG.sub(r"\1: …", text)
            for end, alias in ends.items():
                clean = clean.replace(end, alias)
            for command in commands if "`" in text else ():
                clean = clean.replace(f"`{command}`", "`…`")
            for message in (*diagnosis.messages, *log_text):
                clean = clean.replace(message, "…")
            clean = host_name.sub(lambda found: aliases[found[0]], home.sub("~", clean))
            scrubbed[text] = _ADDRESS.sub(
                lambda found: _digest(found[1]) if int(found[1], 16) in locks else found[0], clean
            )
        return scrubbed[text]

    def walk(value: Any, key: str) -> Any:
        if key in _DROPPED:
            return _DROPPED[key]
        if isinstance(value, dict):
            is_of_lock = "kind" in value or "expression" in value
            lock = {"address": None} if is_of_lock else {}
            return {name: walk(item, name) for name, item in value.items()} | lock
        if isinstance(value, list | tuple):
            return [walk(item, key) for item in value]
        if not isinstance(value, str) or key in _ENUMERATED:
            return value
        if key in ("key", "parts"):  # most are a pid and an object's address
            return _ADDRESS.sub(lambda found: _digest(found[1]), value)
        return scrub(value)

    unnamed = replace(diagnosis, processes=tuple(map(_without_title, diagnosis.processes)))
    plain = walk(msgspec.to_builtins(to_records(unnamed)), "")
    return from_records(msgspec.convert(plain, records.Diagnosis))


def _log_text_in_frames(diagnosis: Diagnosis) -> set[str]:
    """With no better stack, lines of a log that look like frames are read as frames."""
    threads = (thread for process in diagnosis.processes for thread in process.threads)
    frames = (frame for thread in threads for frame in calls_of(thread.frames))
    bare = (f.function for f in frames if f.function and not (f.module or f.file or f.arguments))
    return set(filter(is_prose, bare))


def _lock_addresses(diagnosis: Diagnosis) -> set[int | None]:
    threads = (thread for process in diagnosis.processes for thread in process.threads)
    waited_on = (thread.reading.address for thread in threads if thread.reading)
    return {*waited_on, *(resource.address for resource in diagnosis.resources)}


def _digest(address: str) -> str:
    """The digest is the same in every capture, so that two redacted ones can be compared."""
    return f"#{crc32(address.encode()):x}"


def _aliases_of_endpoints(diagnosis: Diagnosis) -> dict[str, str]:
    """Names for peers, files and requests' paths, which may name a customer. The longest first."""
    readings = (thread.reading for process in diagnosis.processes for thread in process.threads)
    ends = dict.fromkeys(
        r.endpoint for r in readings if r and r.endpoint and _PLACE.search(r.endpoint)
    )
    aliases = {end: f"endpoint-{count}" for count, end in enumerate(ends, 1)}
    aliases |= {f"lock on {shorten(base_name(e), 40)}": f"lock on {aliases[e]}" for e in ends}
    threads = [thread for process in diagnosis.processes for thread in process.threads]
    paths = dict.fromkeys(t.request.name for t in threads if t.request and " /" in t.request.name)
    aliases |= {name: f"{name.partition(' ')[0]} path-{n}" for n, name in enumerate(paths, 1)}
    aliases |= {t.query.statement: "…" for t in threads if t.query and t.query.statement}
    return dict(sorted(aliases.items(), key=lambda pair: -len(pair[0])))


def _without_exception_messages(diagnosis: Diagnosis) -> dict[str, str]:
    threads = (thread for process in diagnosis.processes for thread in process.threads)
    raised = (thread.handling for thread in threads if thread.handling)
    return {f"{each.type}: {each.message}": each.type for each in raised if each.message}


def _without_title(process: Process) -> Process:
    """Servers rewrite their command line, and often their threads' names, to show their client."""
    if not (title := process.command):
        return process
    program = base_name(title.partition(" ")[0])
    files = {base_name(frame.module or "") for thread in process.threads for frame in thread.frames}
    if any(file.startswith(program) for file in files):
        return replace(process, command=program)
    threads = tuple(replace(thread, name=None) for thread in process.threads)
    return replace(process, command=None, threads=threads)
