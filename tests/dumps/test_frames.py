import re

import pytest

from samples.hang import DUMPS
from triage import analyze
from triage.parse.frames.grammar import FrameGrammar, function_name

GDB, LLDB = FrameGrammar("gdb"), FrameGrammar("lldb")


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("std::thread::join() () from /lib/libstdc++.so.6", "std::thread::join"),
        (
            "void* ns::run<std::pair<int, void (*)(int)> >(void*) ()",
            "ns::run<std::pair<int, void (*)(int)> >",
        ),
        (
            "main::{lambda(int)#1}::operator()(int) const (__closure=0x1)",
            "main::{lambda(int)#1}::operator()",
        ),
        ("Log::operator<< <int> (this=0x1, v=2) at l.h:3", "Log::operator<< <int>"),
        ("Key::operator< (this=0x1, o=...) at k.h:3", "Key::operator<"),
        ("Ptr::operator-> (this=0x1) at p.h:3", "Ptr::operator->"),
        ("Set::operator= (this=0x1, o=...) at s.h:3", "Set::operator="),
        ("operator new(unsigned long) () from /lib/x.so", "operator new"),
        (
            "(anonymous namespace)::Pool::~Pool (this=0x1) at p.cc:9",
            "(anonymous namespace)::Pool::~Pool",
        ),
        ("name[abi:cxx11](int) [clone .cold] ()", "name"),
        ("pthread_cond_wait@@GLIBC_2.3.2 () from /lib/libc.so.6", "pthread_cond_wait"),
        ("do_wait.constprop.0 ()", "do_wait"),
        ("_ZN5Queue3popEv () from /lib/q.so", "Queue::pop"),
        ("app::Db::open::h0123456789abcdef ()", "app::Db::open"),
        (
            "_$LT$T$u20$as$u20$core..ops..Drop$GT$::drop::h0123456789abcdef ()",
            "<T as core::ops::Drop>::drop",
        ),
        ("?? () from /lib/libc.so.6", None),
        (" ()", None),
        ('open (path=0x1 "/tmp/cut sho', "open"),
    ],
)
def test_gdb_function_names(text, function):
    assert GDB.frame(text).function == function


def test_nested_and_quoted_arguments_do_not_end_the_list():
    arguments = (
        """s=0x1 "a) at b.c:1 \\"(", o={a = {1, 2}}, c=40 '(', f=(void (*)(int)) 0x2 <g(int)>"""
    )
    frame = GDB.frame(f"f ({arguments}) at /my src/f.c:12")
    assert (frame.function, frame.arguments, frame.file, frame.line) == (
        "f",
        arguments,
        "/my src/f.c",
        12,
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("libg.so`stop + 33", ("stop", "libg.so", None, False)),
        ("app`outer() [inlined] inner(x=1) at a.h:3:1 [opt]", ("inner", "app", 3, True)),
        ("app`Job::operator(this=0x55)() const at job.cpp:9", ("Job::operator", "app", 9, False)),
        (
            "app`int std::call<int (f=0x1)()>(int (*)()) at invoke.h:61:3",
            ("std::call", "app", 61, False),
        ),
        ("libffi.so.8`___lldb_unnamed_symbol159 + 82", (None, "libffi.so.8", None, False)),
        ("libc.so", (None, "libc.so", None, False)),
    ],
)
def test_lldb_frames(text, expected):
    frame = LLDB.frame(text)
    assert (frame.function, frame.module, frame.line, frame.inlined) == expected


def test_mangled_names():
    assert function_name("_ZNSt6vectorIiSaIiEE2atEm") == "std::vector<int, std::allocator<int>>::at"
    assert function_name("_RNvCs1234_7mycrate3foo") == "mycrate::foo"
    assert function_name("_Znot_really") == "_Znot_really"


def test_a_stack_has_addresses_inlining_and_signal_frames():
    text = """\
#0  0x00000010 in inner (a=1) at a.c:1
#1  host (b=2) at a.c:9
#2  <signal handler called>
#3  0x00000030 in main () from /bin/app
"""
    frames = analyze(text).processes[0].threads[0].frames
    assert [(f.address, f.inlined, f.signal, f.module) for f in frames] == [
        (0x10, True, False, None),
        (None, False, False, None),
        (None, False, True, None),
        (0x30, False, False, "/bin/app"),
    ]


def test_an_unreadable_line_costs_that_line_alone():
    diagnosis = analyze("#0  0x00000010 in a ()\n#1  %% lost %%\n#2  0x00000030 in c ()\n")
    assert [frame.function for frame in diagnosis.processes[0].threads[0].frames] == ["a", "c"]
    assert (diagnosis.unreadable_count, diagnosis.unreadable) == (1, ("#1  %% lost %%",))


@pytest.mark.parametrize("tool", ["gdb", "lldb"])
def test_a_skeleton_parses_as_the_frame_itself_does(tool):
    """Each frame comes under enough names for its skeleton to get a pattern of its own."""
    start = r"(?m)^ *(?:#\d+ +(?:0x\w+ in )?|(?:\* )?frame #\d+: 0x\w+ )(.*)"
    dumps = "".join(path.read_text() for path in sorted(DUMPS.glob(f"*.{tool}.txt")))
    texts = sorted(set(re.findall(start, dumps)))
    texts += ["at (in=1) at in.c:1", "operator= (x=1) at a.c:2", "_Z1fv (n=1) at a.c:0"]
    grammar = FrameGrammar(tool)
    usual = {"gdb": "f{0} (n=1) at a{0}.c:{0}", "lldb": "app`f{0}(n=1) at a{0}.c:{0}:3"}[tool]
    for text in (*map(usual.format, range(250)), *texts[:: len(texts) // 400 + 1], *texts[-3:]):
        assert grammar.frame(text) == grammar.plain_frame(text), text
