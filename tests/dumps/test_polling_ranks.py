"""A rank that polls is caught anywhere beneath its collective."""

import pytest

from triage import catalogue
from triage.analysis.stack import Stack
from triage.model.snapshot import Frame

PROGRAM = "/opt/solver"
IN_ALL_REDUCE = [
    Frame("opal_progress", module="/lib/libopen-pal.so.40"),
    Frame("PMPI_Allreduce", module="/lib/libmpi.so.40"),
    Frame("sum_residuals", module=PROGRAM),
    Frame("main", module=PROGRAM),
]


@pytest.mark.parametrize(
    ("innermost", "kind"),
    [
        (Frame(None, module="/lib/libevent_pthreads-2.1.so.7"), "collective"),
        (Frame("drain_completions", module="/lib/libsome_fabric.so.1"), "collective"),
        (Frame("add_residuals", module=PROGRAM), "running"),
        (Frame("add_residuals", file="solver.c", line=9), "running"),
    ],
)
def test_only_the_programs_own_code_ends_the_wait(innermost, kind):
    frames = [innermost, *IN_ALL_REDUCE]
    stack = Stack(frames, catalogue.load(), asleep=False, trimmed=False, of_task=False)
    assert stack.call.kind == kind
