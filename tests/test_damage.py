"""Whatever happens to a dump on its way to a bug report, the diagnosis stays the same."""

import contextlib
import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.hang import DUMPS
from tests.support import dump
from triage import TriageError, analyze
from triage.parse.frames.grammar import FrameGrammar
from triage.parse.scanner import scan
from triage.parse.threads.snapshot import snapshot_of
from triage.report import render

NAMES = sorted(path.stem for path in DUMPS.glob("*.txt"))
GDB_NAMES = [name for name in NAMES if name.endswith(".gdb")]
PAGER = "--Type <RET> for more, q to quit, c to continue without paging--"


def each_line(change):
    return lambda text: "".join(
        change(line, n) + "\n" for n, line in enumerate(text.splitlines(), 1)
    )


def wrapped(width):
    return each_line(lambda line, _: "\n".join(re.findall(f".{{1,{width}}}", line)))


def in_frames(change, every=1):
    return each_line(
        lambda line, n: change(line) if re.match(r"#\d", line) and n % every == 0 else line
    )


LAYOUT = {
    "none": str,
    "wrap at 80": wrapped(80),
    "wrap at 133": wrapped(133),
    "gdb's wrap": in_frames(lambda line: re.sub(r"\) (at|from) ", r")\n    \1 ", line)),
    "pager": in_frames(lambda line: f"{PAGER}c\n{line}", 7),
    "pager in a word": in_frames(lambda line: f"{line[:30]}{PAGER}\n{line[30:]}", 5),
    "fence in a frame": in_frames(lambda line: line.replace(", ", ",\n\n```\n", 1), 4),
    "two to a line": lambda text: re.sub(r"\n(#3  0x)", r"        \1", text),
    "spaced marker": in_frames(lambda line: "# " + line[1:]),
    "tab": in_frames(lambda line: re.sub(" +", "\t", line, count=1)),
    "no marker": in_frames(
        lambda line: line[1:] if " at " in line or " in " in line or "<signal" in line else line
    ),
    "swallowed tag": lambda text: text.replace("<signal handler called>", ""),
    "blank lines": each_line(lambda line, _: line + "\n"),
    "padding": each_line(lambda line, _: line + "    "),
}
PREFIX = {
    "none": str,
    "indent": each_line(lambda line, _: "    " + line),
    "quote": each_line(lambda line, _: "> " + line),
    "comment": each_line(lambda line, _: "# " + line),
    "timestamp": each_line(
        lambda line, n: f"2026-03-01T10:{n // 60 % 60:02}:{n % 60:02}.1234567Z {line}"
    ),
    "syslog": each_line(lambda line, n: f"Mar  1 10:00:{n % 60:02} box app[12]: {line}"),
    "line numbers": each_line(lambda line, n: f"{n:4}  {line}"),
    "numbers and colons": each_line(lambda line, n: f"{n:4}: {line}"),
    "rank": each_line(lambda line, _: "[rank3]: " + line),
}
SAVING = {
    "none": str,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "colour": lambda text: re.sub(r"(0x[0-9a-f]+|\w+(?= \())", "\x1b[34m\\1\x1b[m", text),
    "prose": lambda text: (
        f"It hangs, see issue #12 (again):\n\n```\n$ ./app\n{text}```\n\nAny ideas?\n"
    ),
}


def essence(text):
    diagnosis = analyze(text)
    threads = [thread for process in diagnosis.processes for thread in process.threads]
    return (
        diagnosis.verdict,
        [(finding.rule, finding.confidence, finding.threads) for finding in diagnosis.findings],
        [[frame.function for frame in thread.frames] for thread in threads],
    )


def one_of(table):
    return st.sampled_from(sorted(table))


@settings(max_examples=400)
@given(one_of(GDB_NAMES), one_of(LAYOUT), one_of(PREFIX), one_of(SAVING))
def test_damaged_gdb_dumps(name, layout, prefix, saving):
    text = dump(name)
    assert essence(SAVING[saving](PREFIX[prefix](LAYOUT[layout](text)))) == essence(text)


@settings(max_examples=200)
@given(
    one_of(set(NAMES) - set(GDB_NAMES)),
    st.sampled_from(["none", "wrap at 80", "blank lines", "padding"]),
    one_of(PREFIX),
    one_of(SAVING),
)
def test_damaged_dumps_of_other_tools(name, layout, prefix, saving):
    text = dump(name)
    assert essence(SAVING[saving](PREFIX[prefix](LAYOUT[layout](text)))) == essence(text)


@settings(max_examples=25)
@given(one_of(GDB_NAMES), st.integers(0, 9), st.integers(300, 70000))
def test_the_shortcut_agrees_with_the_plain_path(name, seed, piece):
    random = Random(seed)
    stacks = re.findall(r"(?m)^Thread \d+ \(.*\n((?:#.*\n)+)", dump(name))
    slide = random.randrange(16)

    def varied(count, stack):
        stack = re.sub(r"(?<==0x)[0-9a-f]{4}(?=[0-9a-f]{6})", f"{count:04x}", stack)
        return re.sub(
            r"(?<= 0x0000)[0-9a-f](?=[0-9a-f]{11} in)", f"{(slide + count) % 16:x}", stack
        )

    text = "".join(
        f'\nThread {n} (Thread 0x7f{n:04x} (LWP {n}) "t"):\n{varied(n, random.choice(stacks))}'
        for n in range(300, 0, -1)
    )
    pieces = [text[start : start + piece] for start in range(0, len(text), piece)]
    quick, plain = (
        snapshot_of([scan(pieces, "a")]),
        snapshot_of([scan([text], "a", shortcut=False)]),
    )
    assert quick == plain


READING = "#0  0x00007f0000001234 in read (buffer=0x7f00{0:06x}) at read.c:1\n"
SLEEPING = "#0  0x00007f0000005678 in sleep ()\n#1  0x0000000000401000 in serve ()\n"
HEADER = '\nThread {0} (Thread 0x7f{0:04x} (LWP {0}) "t"):\n'


def threads_with(stack, header=HEADER):
    return "".join((header + stack).format(n) for n in range(9, 0, -1))


@pytest.mark.parametrize(
    ("header", "ids"),
    [(HEADER, (0x7F0005, "t")), ("\nThread {0} (Thread 108{0:04} (LWP {0})):\n", (1080005, None))],
)
def test_the_shortcut_is_taken(header, ids):
    thread = analyze(threads_with(READING, header)).processes[0].threads[4]
    assert hasattr(thread.frames, "like") and thread.frames[0].arguments == "buffer=0x7f00000005"
    assert (thread.pthread, thread.name) == ids


def test_threads_whose_text_is_the_same_share_their_frames():
    threads = analyze(threads_with(SLEEPING)).processes[0].threads
    assert threads[3].frames is threads[4].frames
    assert [frame.function for frame in threads[3].frames] == ["sleep", "serve"]


@pytest.mark.parametrize(
    ("stray", "count"), [(READING.format(5), 9), (SLEEPING, 10)], ids=["a repeat", "another"]
)
def test_a_stack_with_no_header_beside_repeated_ones(stray, count):
    text = f"{threads_with(READING)}(gdb) bt\n{stray}"
    quick = snapshot_of([scan([text], "a")])
    assert quick == snapshot_of([scan([text], "a", shortcut=False)])
    assert len(quick.processes[0].threads) == count


def test_a_stack_longer_than_the_pieces_read_loses_no_frame():
    deep = "".join(
        f"#{n}  0x0000000000401000 in descend (depth={n}) at a.c:3\n" for n in range(9000)
    )
    text = "".join(HEADER.format(n) + deep for n in (3, 2, 1))
    pieces = [text[start : start + 50_000] for start in range(0, len(text), 50_000)]
    threads = snapshot_of([scan(pieces, "a")]).processes[0].threads
    assert [[frame.number for frame in each.frames] for each in threads] == [[*range(9000)]] * 3


def test_remembered_frame_shapes_agree_with_the_grammar():
    grammar = FrameGrammar("gdb")
    lines = {
        line
        for name in GDB_NAMES
        for line in re.findall(r"(?m)^#\d+ +(?:0x\w+ in )?(.*\(.*)", dump(name))
    }
    for line in sorted(lines):
        assert grammar.frame(line) == grammar.plain_frame(line)


@settings(max_examples=300)
@given(
    one_of(NAMES),
    st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 300),
            st.text("()<>{}\"'`\n #0x19=,:[]\\\u0663", max_size=6),
        ),
        max_size=12,
    ),
)
def test_mutated_dumps_never_raise(name, edits):
    text = dump(name)
    for where, length, junk in edits:
        start = int(where * len(text))
        text = text[:start] + junk + text[start + length :]
    with contextlib.suppress(TriageError):
        diagnosis = analyze(text)
        assert all(render(diagnosis, form) for form in ("text", "markdown", "json"))
