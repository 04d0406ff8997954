"""Where CPython keeps what we read, in 64-bit builds. tests/test_python_layouts.py checks it all.

An offset into an object counts from the end of its PyObject header, which is longer in a
free-threaded build. What a type's member table gives is not repeated here.
"""

from typing import NamedTuple


class Threads(NamedTuple):
    """From 3.13 the first three are offsets into _Py_DebugOffsets, which holds the values."""

    first_interpreter: int  # _PyRuntimeState.interpreters.head
    next_interpreter: int  # PyInterpreterState.next
    first_thread: int  # PyInterpreterState.threads.head
    frame: int  # PyThreadState.frame, cframe or current_frame
    in_cframe: int | None  # _PyCFrame.current_frame
    pthread: int  # PyThreadState.thread_id
    status: int | None  # PyThreadState._status
    exceptions: int = 144  # PyThreadState.exc_info


class Frames(NamedTuple):
    """PyFrameObject, and from 3.11 _PyInterpreterFrame."""

    code: int
    previous: int
    globals: int
    instruction: int  # f_lasti, prev_instr or instr_ptr
    stack_top: int  # f_stacktop, f_stackdepth, stacktop or stackpointer
    slots: int  # localsplus


class Objects(NamedTuple):
    in_generator: int  # gi_frame or gi_iframe
    cached_keys: int  # PyHeapTypeObject.ht_cached_keys; unused before 3.11
    future_state: int  # FutureObj.fut_state, in Modules/_asynciomodule.c
    task_waiter: int  # TaskObj.task_fut_waiter; its coroutine and its name follow


class Layout(NamedTuple):
    threads: Threads
    frames: Frames
    objects: Objects | None  # None: only frames are read


_BEFORE_3_10 = Frames(32, 24, 48, 104, 72, 360)
_FROM_3_14 = Frames(0, 8, 24, 56, 64, 80)

# By minor version.
LAYOUTS = {
    7: Layout(Threads(24, 0, 8, 24, None, 176, None), _BEFORE_3_10, None),
    8: Layout(Threads(32, 0, 8, 24, None, 176, None), _BEFORE_3_10, None),
    9: Layout(Threads(32, 0, 8, 24, None, 176, None), _BEFORE_3_10, Objects(0, 0, 64, 128)),
    10: Layout(
        Threads(32, 0, 8, 24, None, 176, None),
        Frames(32, 24, 48, 96, 80, 352),
        Objects(0, 0, 72, 136),
    ),
    11: Layout(
        Threads(40, 0, 16, 56, 8, 152, None, 120),
        Frames(32, 48, 8, 56, 64, 72),
        Objects(64, 856, 72, 112),
    ),
    12: Layout(
        Threads(40, 0, 72, 56, 0, 136, 24, 104),
        Frames(0, 8, 24, 56, 64, 72),
        Objects(56, 864, 72, 112),
    ),
    13: Layout(
        Threads(40, 64, 72, 72, None, 152, 32, 120),
        Frames(0, 8, 24, 56, 64, 72),
        Objects(56, 864, 80, 96),
    ),
    14: Layout(Threads(40, 64, 72, 72, None, 152, 32, 120), _FROM_3_14, Objects(56, 864, 88, 104)),
    15: Layout(Threads(40, 64, 72, 72, None, 176, 32), _FROM_3_14, Objects(56, 872, 88, 104)),
}

# The rest is the same in every version that has it.
HEADER, FREE_THREADED_HEADER = 16, 32  # sizeof(PyObject); ob_type is its last word
IS_FREE_THREADED = 16  # _Py_DebugOffsets.free_threaded
NEXT_THREAD = 8  # PyThreadState.next
ACTIVE = 1 << 4  # in PyThreadState._status
IS_ENTRY = 68  # _PyInterpreterFrame.is_entry, 3.11 only
TLBC_INDEX = 72  # _PyInterpreterFrame.tlbc_index, free-threaded from 3.14
BLOCK_COUNT, BLOCKS = -248, -240  # PyFrameObject.f_iblock and f_blockstack, from f_localsplus
SETUP_FINALLY, SETUP_WITH, EXTENDED_ARG = 122, (143, 154), 144  # opcodes of 3.9 and 3.10
# PyCodeObject's co_localsplusnames, co_localspluskinds and co_linetable, from its co_filename
LOCAL_NAMES, LOCAL_KINDS, LINE_TABLE = -16, -8, 24
IS_CELL = 0xC0  # CO_FAST_CELL | CO_FAST_FREE
# PyTypeObject: tp_name, tp_basicsize, tp_flags, tp_weaklistoffset, tp_members, tp_base, tp_dict
# and tp_dictoffset
TYPE_FIELDS = "8xQq128xQ32xq24xQ8xQQ16xq"
TYPE_BASES, TYPE_MRO = 320, 328  # tp_bases and tp_mro
FUNCTION_CODE = 32  # PyFunctionObject.func_code; before 3.10 it comes first
INLINE_VALUES, MANAGED_DICT, HEAP_TYPE, HAVE_GC = 1 << 2, 1 << 4, 1 << 9, 1 << 14  # Py_TPFLAGS_*
IS_STR, IS_TYPE = 1 << 28, 1 << 31
MEMBER_SIZE, MEMBER_INT, MEMBER_OBJECTS = 40, 1, (6, 16)  # PyMemberDef, and its T_* codes
# FutureObj: fut_loop, fut_callback0, fut_callbacks and fut_exception
FUTURE_LOOP, FUTURE_CALLBACK, FUTURE_CALLBACKS, FUTURE_EXCEPTION = 0, 8, 24, 32
FUTURE_WEAK_LIST_3_9 = 88  # fut_weakreflist; 3.10.6 added a field before it
# Words of the section .AsyncioDebug, from 3.14: where a task, an interpreter and a thread have
# their link in the lists of tasks. They move between patch releases.
TASK_NODE, INTERPRETER_TASKS, THREAD_TASKS = 6, 8, 12
LOCK_OWNER, LOCK_COUNT = 8, 16  # in rlockobject, and SemLockObject's last_tid and count
# simplequeueobject: its list and the index of the first item; from 3.13 a RingBuf's get_idx,
# items, items_cap and num_items
QUEUE_LIST, QUEUE_RING = 16, 16
BOUND_SELF = 8  # PyCFunctionObject.m_self
HANDLE_SIZE = 64  # struct ThreadHandle has the event that a join waits for within this
# _PyErr_StackItem's exc_value and previous_item, and PyBaseExceptionObject.traceback
EXCEPTION_FIELDS, EXCEPTION_FIELDS_BEFORE_3_11 = (0, 8, 24), (8, 24, 16)
EXCEPTION_ARGUMENTS = 8  # PyBaseExceptionObject.args
TRACEBACK_FIELDS = "QQi"  # tb_next, tb_frame and tb_lasti
FRAME_OF_OBJECT = 8  # PyFrameObject.f_frame, from 3.11
LOCAL_FIELDS = 5  # localobject has its `dummies` or `localdicts` among these words
