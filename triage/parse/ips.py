"""Apple's `.ips` crash reports: a line of JSON that names the report, then one that holds it."""

import re

import msgspec
from msgspec import Struct

from triage.errors import TriageError
from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Stack
from triage.parse.frames.grammar import function_name

_HEAD = 4096
# An older report has text after this line, which the reader of crash reports takes.
_HEADER = re.compile(r'"bug_type"\s?:.*\}\s+(?=\{)|\A\s*(?:```\w*\s+)?(?=\{\s*"uptime")')


class _Frame(Struct, rename="camel"):
    symbol: str = ""
    image_index: int = -1
    image_offset: int = 0
    source_file: str | None = None
    source_line: int | None = None
    inline: bool = False


class _Thread(Struct):
    id: int | None = None
    name: str | None = None
    triggered: bool = False
    frames: list[_Frame] = []


class _Image(Struct):
    base: int = 0
    name: str | None = None


class _Exception(Struct):
    type: str = "EXC_CRASH"
    signal: str | None = None


class _Report(Struct, rename="camel"):
    threads: list[_Thread]
    used_images: list[_Image] = []
    exception: _Exception = msgspec.field(default_factory=_Exception)
    pid: int | None = None
    proc_name: str | None = None


def report_start(text: str) -> int | None:
    return found.end() if (found := _HEADER.search(text, 0, _HEAD)) else None


def read_report(text: str, name: str) -> Dump:
    try:
        report = msgspec.json.decode(text[: text.rfind("}") + 1], type=_Report)
    except (ValueError, RecursionError) as error:
        raise TriageError(
            f"{name} is an .ips report that is cut short or has no threads ({error}). Open it in "
            "Console, and give triage the translated report."
        ) from error
    dump, images = Dump(), dict(enumerate(report.used_images))
    dump.begin_process(report.pid, report.proc_name)
    for count, thread in enumerate(report.threads):
        signal = report.exception.signal or report.exception.type if thread.triggered else None
        dump.begin_thread(Stack(count, thread.id, name=thread.name, signal=signal))
        for number, each in enumerate(thread.frames):
            image = images.get(each.image_index) or _Image()
            address = (image.base + each.image_offset) & (1 << 64) - 1
            place = each.source_file, each.source_line, image.name
            function = function_name(each.symbol) if each.symbol else None
            dump.add_frame("macos", Frame(function, address, None, *place, each.inline), number)
    return dump
