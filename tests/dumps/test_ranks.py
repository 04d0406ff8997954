import pytest

from tests.support import first, report
from triage import analyze


def rank(number, top, caller="step", state="idle"):
    inner = f"    {top} (torch/distributed/distributed_c10d.py:9)\n" if top else ""
    return f'Process 7: python train.py\nThread 7 ({state}): "MainThread"\n{inner}    {caller} (train.py:{len(caller)})\n'


def log(prefix, *dumps):
    """The ranks' lines in turn, as a launcher mixes them."""
    lines = [
        [prefix.format(n) + line for line in text.splitlines()] for n, text in enumerate(dumps)
    ]
    return "\n".join(each[i] for i in range(9) for each in lines if i < len(each))


MISMATCH = [rank(n, "barrier", "save") if n == 2 else rank(n, "all_reduce") for n in range(4)]


@pytest.mark.parametrize("prefix", ["[rank{}]: ", "{}: ", "[1,{}]<stdout>:", "[default{}]:"])
def test_interleaved_ranks(prefix):
    diagnosis = analyze(log(prefix, *MISMATCH))
    assert diagnosis.verdict == "deadlock"
    assert (
        "ranks 0-1,3 in all_reduce, rank 2 in barrier; look at rank 2, in save" in diagnosis.summary
    )


def test_a_folder_of_ranks_that_share_a_pid(tmp_path):
    for number, text in enumerate(MISMATCH):
        (tmp_path / f"rank{number}.txt").write_text(text)
    (tmp_path / "notes.txt").write_text("started at noon")
    found = report(tmp_path)
    assert first(found) == ("collective-mismatch", "likely")
    assert [group["processes"] for group in found["ranks"]] == [[0, 1, 3], [2]]
    assert found["warnings"] == [f"{tmp_path}/notes.txt holds no backtrace."]


def test_a_working_rank_is_slow():
    diagnosis = analyze(log("[rank{}]: ", rank(0, "barrier"), rank(1, None, "decode", "active")))
    assert (diagnosis.verdict, diagnosis.findings) == ("inconclusive", ())  # py-spy omits threads
    assert "rank 1, still at work in decode" in diagnosis.summary


@pytest.mark.parametrize(
    "tops",
    [["all_reduce", "all_reduce", "broadcast", "broadcast"], ["send", "recv"], ["barrier"] * 3],
)
def test_ranks_may_rightly_differ(tops):
    assert (
        analyze(log("[rank{}]: ", *(rank(n, top) for n, top in enumerate(tops)))).verdict
        == "inconclusive"
    )


def test_a_missing_rank_is_named():
    assert (
        "rank 1 is not among"
        in analyze(log("[rank{}]: ", rank(0, "barrier"), "", rank(2, "barrier"))).summary
    )
