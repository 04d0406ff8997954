"""A fix is offered only where its place is known, and names are those that authors wrote."""

import re

import pytest

from samples.hang import DUMPS
from tests.support import diagnosed, dump, gdb_dump
from triage import analyze
from triage.model.snapshot import Frame
from triage.names import short_function
from triage.report import render
from triage.saved.json import load_saved

STAND_IN = re.compile(
    r"0x[0-9a-f]|\?\?|<module>|library code|not shown|unknown function|a lambda|\bNone\b|\$\{"
)


def without_names(text):
    """As a stripped build would show it."""
    return re.sub(r"(?m)^(#\d+ +0x\w+ in ).* at /opt/samples.*", r"\1?? () from /opt/app", text)


def readings_of(path):
    if path.suffix == ".json":
        return [diagnosed(load_saved(path.read_text(), path.name).snapshot())]
    return [analyze(text) for text in (path.read_text(), without_names(path.read_text()))]


@pytest.mark.parametrize("path", sorted(DUMPS.iterdir()), ids=lambda path: path.name)
def test_no_fix_has_a_stand_in(path):
    findings = [each for d in readings_of(path) for each in (*d.findings, *d.leads)]
    assert [each.fix for each in findings if STAND_IN.search(each.fix)] == []
    assert [each.example for each in findings if "${" in each.example] == []


def test_with_no_known_place_the_fix_says_what_to_capture():
    (finding,) = analyze(without_names(dump("lock-order.gdb"))).findings
    assert "capture a build of app that has debug symbols" in finding.fix


def test_an_example_has_the_cases_own_names():
    (finding,) = analyze(dump("mutex-reentry.gdb")).findings
    assert "${" not in finding.example and "balance" not in finding.example


def test_no_example_is_given_in_another_language():
    assert analyze(dump("gil-reentry.gdb")).findings[0].example.count("PyGILState_Ensure") == 1
    rust = gdb_dump("pthread_mutex_lock < app::on_signal (n=1) at src/main.rs:3 < main")
    assert all("pthread" not in each.example for each in analyze(rust).findings)


@pytest.mark.parametrize(
    ("symbol", "written"),
    [
        ("__pyx_pw_4shop_4pool_4Pool_9drain_all", "Pool.drain_all"),
        ("__pyx_pf_4shop_4pool_4Pool_8drain_all", "Pool.drain_all"),
        ("__pyx_pw_4shop_4pool_5fetch_rows", "fetch_rows"),
        ("__pyx_pf_4shop_4pool_4read_rows", "read_rows"),
        ("__pyx_pf_4shop_4pool_4Pool___init__", "Pool.__init__"),
        ("__pyx_pw_4shop_4pool_4Pool_4size_1__get__", "Pool.size"),
        ("__pyx_f_4shop_4pool_on_event", "on_event"),
        ("__pyx_tp_dealloc_4shop_4pool_Pool", "Pool.__dealloc__"),
        ("shop::__pyfunction_fetch_rows", "fetch_rows"),
        ("shop::pool::Pool::__pymethod_drain_all__", "Pool.drain_all"),
        ("__pyx_pymod_exec_pool", "__pyx_pymod_exec_pool"),
    ],
)
def test_generated_symbols_have_the_names_that_were_written(symbol, written):
    assert (
        short_function(Frame(symbol, module="/x/pool.cpython-311-x86_64-linux-gnu.so")) == written
    )


def test_a_narrow_column_keeps_the_whole_name():
    long_name = "rebuild_the_secondary_index_of_the_journal"
    text = render(analyze(dump("lock-order.gdb").replace("compact", long_name)), "text", width=90)
    columns = text.split("\n\n")[2]
    assert "rebuild_the_secondary_index_of_the" in columns and "…  lock_order" not in columns
