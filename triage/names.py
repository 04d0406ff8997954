"""How functions, threads and processes are named, for matching and for people."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from triage.bindings import name_as_written
from triage.model.diagnosis import ThreadRef
from triage.model.snapshot import Frame, Process, Thread

AUDIT_SHIM = "triage-audit.so"  # the file that an audit preloads
_ANGLE = re.compile(r"operator ?(?:<=>|<<=?|>>=?|[<>]=?|->\*?)|->|[<>]")
_RUST_IMPL = re.compile(r"^<(?:&(?:mut )?|dyn )?([\w:]+)")
_INLINE_NAMESPACE = re.compile(
    r"(?<=::)(?:__1|__cxx11|__ndk1|_V2|lts_\d+|debian\d+|\{impl#\d+\})::"
)
_LIBC_ALIAS = re.compile(r"^_*(?:GI_+)?(?:libc_(?!start|csu|message|fatal))?")
# Most names have nothing for those to remove.
_BARE = re.compile(r"(?!GI_|libc_)[A-Za-z]\w*+(?>(?:::(?!_|lts_|debian)\w++)*)", re.ASCII)
_MOST_NAMES = 1 << 13  # more would only fall out of the processor's cache
_PROSE = re.compile(
    r"(?:threads?|tasks?|jobs?|code|the|ranks?|process|during|native|every|an?|exit|nothing|no"
    r"|this|it) "
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# `f()::{lambda()#1}::operator()`, `main::$_0::operator()`, `f::{closure#0}`, `f.<locals>.<lambda>`
_ANONYMOUS = re.compile(
    r"(?:\([^()]*\)(?: const)?)?(?:::|^)(?:\{(?:lambda|\{?closure|async_block)|\$_\d|'lambda)"
    r"|^operator ?\(\)|(?:\.<locals>\.|^)<(?:lambda|genexpr|listcomp|dictcomp|setcomp)>"
)
_PARENTHESIS = re.compile(r"operator ?\(\)|\(|\)(?: const(?=::|$))?")
_WHEEL_TAGS = re.compile(r"-[0-9a-f]{8}(?=\.)|\.(?:cpython-[\w-]+|abi3)(?=\.so)")
_SIGN_OF_LAMBDA = re.compile(r"[{$'(<]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def without_templates(function: str, marker: str = "") -> str:
    """`std::vector<int>::at` -> `std::vector::at`, with `marker` for each argument list."""
    kept, depth, start = [], 0, 0
    for match in _ANGLE.finditer(function):
        if match[0] == "<":
            if depth == 0:
                kept += [function[start : match.start()], marker]
            depth += 1
        elif match[0] == ">" and depth:
            depth -= 1
            start = match.end()
    return "".join(kept) + ("" if depth else function[start:])


def _without_parameters(function: str, marker: str = "") -> str:
    """`f(void (*)(int)) const::Local::run` -> `f::Local::run`, with `marker` for each list."""
    kept, depth, start = [], 0, 0
    for match in _PARENTHESIS.finditer(function):
        if match[0] == "(":
            if depth == 0:
                kept += [function[start : match.start()], marker]
            depth += 1
        elif match[0].startswith(")") and depth:
            depth -= 1
            start = match.end()
    return "".join(kept) + ("" if depth else function[start:])


def bare_name(function: str) -> str:
    """The spelling that all tools and builds share: `__GI___libc_read` -> `read`."""
    return function if _BARE.fullmatch(function) else _without_variations(function)


@lru_cache(maxsize=_MOST_NAMES)
def _without_variations(function: str) -> str:
    if function == "_start":  # programs have a `start` of their own
        return function
    impl = _RUST_IMPL.match(function)
    name = (impl[1] if impl else "") + without_templates(function)
    name = _INLINE_NAMESPACE.sub("", name.replace("::::", "::"))
    return _LIBC_ALIAS.sub("", name)


def is_anonymous(frame: Frame) -> bool:
    """A lambda or a closure."""
    return _enclosing(frame.function or "", frame.python) is not None


@lru_cache(maxsize=_MOST_NAMES)
def _enclosing(function: str, python: bool) -> str | None:
    """The function that a lambda was written in, as far as its name says."""
    name = function if python else bare_name(function)
    if _BARE.fullmatch(name):
        return None
    found = _ANONYMOUS.search(name[:2000])
    return None if found is None else name[: found.start()]


@lru_cache(maxsize=_MOST_NAMES)
def name_parts(function: str, python: bool) -> tuple[str, str, str]:
    """`ns::Queue<int>::pop` -> `ns::Queue::pop`, class `ns::Queue`, method `pop`.

    A lambda has no class and no method.
    """
    name = function if python else bare_name(function)
    scope, _, method = name.rpartition("." if python else "::")
    if _SIGN_OF_LAMBDA.search(name) and _enclosing(function, python) is not None:
        return name, "", ""
    return name, scope, method


def words_in(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:200])]


def last_name(expression: str) -> str:
    """`accounts[i]->lock` -> `lock`"""
    return re.split(r"\.|->", expression)[-1]


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def short_function(frame: Frame, limit: int = 70) -> str:
    if frame.signal:
        return "<signal handler called>"
    if frame.binding:
        return shorten(frame.binding, limit)
    if frame.function is None and frame.offset is not None:
        return f"{shorten(module_name(frame.module or ''), limit // 2)}+{frame.offset:#x}"
    if frame.function is None:
        return "??" if frame.address is None else f"{frame.address:#x}"
    name = frame.function
    if "__py" in name and (written := name_as_written(name, module_name(frame.module or ""))):
        return _short_python(written, limit)
    if frame.python:
        return _short_python(name, limit)
    if len(name) <= limit and _BARE.fullmatch(name):
        return name
    if (outer := _enclosing(name, False)) is not None:
        outer = _without_parameters(outer.replace("(anonymous namespace)::", ""))
        return f"lambda in {shorten(outer, max(8, limit - 10))}" if outer else "lambda"
    if "<" in name:
        name = bare_name(name) if name.startswith("<") else without_templates(name, "<…>")
    name = name.replace("(anonymous namespace)::", "")
    if len(name) > limit:  # or the cut would fall among the parameters of an enclosing function
        name = _without_parameters(name, "(…)") or name
    return shorten(name, limit)


def _short_python(name: str, limit: int) -> str:
    """A comprehension is part of its function, and a class gives way before its method."""
    name = name[-4 * limit :]
    if (outer := _enclosing(name, True)) and not name.endswith("<lambda>"):
        name = outer
    name = name.rpartition(".<locals>.")[2]
    while len(name) > limit and "." in name:
        name = name.partition(".")[2]
    return shorten(name, limit)


def shorten(name: str, limit: int) -> str:
    """Drop outer namespaces, then letters, until the name fits."""
    name = name[-4 * limit :]
    while len(name) > limit and "::" in name:
        inner = name.partition("::")[2]
        if "::" not in inner and not inner.startswith("~") and len(inner) < limit // 2:
            return f"{name[: limit - len(inner) - 3]}…::{inner}"
        name = inner
    return name if len(name) <= limit else name[: limit - 1] + "…"


def place(frame: Frame) -> str:
    if frame.offset is not None and not (frame.file or frame.binding):
        return ""  # its name has the module already
    if not frame.file:
        return shorten(module_name(frame.module or ""), 60)
    file = base_name(frame.file)
    if frame.python and (installed := installed_at(frame.file)) and f"{installed[1]}.py" != file:
        file = f"{installed[1]}/{file}"
    return shorten(file, 60) + (f":{frame.line}" if frame.line else "")


def module_name(path: str) -> str:
    """`libx-1a4d2ab8.so.6` -> `libx.so.6`, and `x.cpython-311-x86_64-linux-gnu.so` -> `x.so`."""
    return _WHEEL_TAGS.sub("", base_name(path))


def process_label(processes: Sequence[Process], index: int) -> str:
    process = processes[index]
    if process.rank is not None:
        return f"rank {process.rank}"
    if process.pid is not None:
        one_host = processes[0].host == process.host == processes[-1].host
        return f"process {process.pid}" + ("" if one_host else f" on {process.host}")
    return "a rank" if process.origin == "remains" else f"process {index + 1}"


def thread_label(processes: Sequence[Process], ref: ThreadRef) -> str:
    """`thread 3`: the number that the user's own tool shows."""
    thread = processes[ref.process].threads[ref.thread]
    if thread.task:
        name = thread.name or "?"
        if "<locals>" in name or len(name) > 40:  # anyio gives it its function's whole name
            name = shorten(name.rpartition(".")[2], 40)
        label = name if name.startswith(("Task-", "Greenlet-")) else f"task {name}"
        return f"{label} of {process_label(processes, ref.process)}" if processes[1:] else label
    known = thread.number if thread.number is not None else thread.tid
    label = f"thread {ref.thread + 1 if known is None else known}"
    if processes[ref.process].origin == "audit":  # each hazard numbers its own threads
        return label
    is_main = len(processes) > 1 and thread.tid and thread.tid == processes[ref.process].pid
    if is_main or processes[ref.process].origin == "remains":
        return process_label(processes, ref.process)
    return f"{label} of {process_label(processes, ref.process)}" if len(processes) > 1 else label


def ranges(numbers: Iterable[int]) -> str:
    """`0-1,3`"""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    shown = ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs[:12])
    return shown + (",…" if len(runs) > 12 else "")


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def actors_counted(threads: Iterable[Thread], adjective: str = "") -> str:
    """`2 threads and 10,000 tasks`, with the tasks that were left out."""
    tasks = [thread.task for thread in threads]
    counts = {"thread": tasks.count(None), "task": sum(1 + t.unlisted for t in tasks if t)}
    return listed([counted(count, adjective + noun) for noun, count in counts.items() if count])


def listed(things: Iterable[object], most: int = 4) -> str:
    items = list(map(str, things))
    if len(items) > most:
        return f"{', '.join(items[: most - 1])} and {len(items) - most + 1:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalised(text: str) -> str:
    """The text as a sentence, unless it begins with a function's name."""
    return text[:1].upper() + text[1:] if _PROSE.match(text) else text


def printable(text: str) -> str:
    """Untrusted text with nothing in it that a terminal would act on."""
    return _UNPRINTABLE.sub("\ufffd", text)


def installed_at(path: str | None) -> tuple[str, str] | None:
    """The site-packages folder that a file is in, and the top-level name of its package."""
    before, marker, inside = (path or "").rpartition("-packages/")
    top_level = inside.partition("/")[0].partition(".")[0]  # also of `av.libs` and `six.py`
    return (before + marker.rstrip("/"), top_level) if marker and top_level else None


def is_in_package(file: str | None) -> bool:
    """Whether a Python file was installed, in site-packages or dist-packages."""
    return "-packages/" in (file or "")
