"""NCCL needs GPUs, so these recorders and logs are written here, in the shapes that it gives."""

import json

import pytest

from tests.dumps.test_job_files import diagnosed, gist
from triage import analyze

GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [2, 3], "3": [0, 2], "4": [1, 3]}


def recorded(folder, *ranks):
    """Each rank's calls, as `group number name`; a `!` marks those that are pending."""
    for rank, calls in enumerate(ranks):
        own = [name for name, members in GROUPS.items() if rank in members]
        entries = []
        for call in calls:
            group, number, name = call.removesuffix("!").split(" ", 2)
            is_pairwise = name.startswith(("send", "recv", "coalesced"))
            entries.append(
                {
                    "pg_id": own.index(group),
                    "process_group": [group, "undefined"],
                    "collective_seq_id": int(number),
                    "profiling_name": f"nccl:{name}",
                    "is_p2p": is_pairwise,
                    "state": "scheduled" if call.endswith("!") else "completed",
                    "retired": not call.endswith("!"),
                }
            )
        config = {name: {"name": name, "ranks": str(GROUPS[name])} for name in own}
        dump = {"version": "2.4", "pg_config": config, "entries": entries}
        (folder / f"trace_{rank}.json").write_text(json.dumps(dump))
    return diagnosed(folder)


def test_a_chain_over_groups_ends_at_the_rank_that_waits_for_none(tmp_path):
    diagnosis = recorded(
        tmp_path,
        ["3 7 all_reduce!"],
        ["1 5 send 1->0!"],
        ["2 9 all_gather!", "3 7 all_reduce!"],
        ["2 8 all_gather"],
    )
    assert gist(diagnosis) == ("inconclusive", "collective-straggler", (3,))
    assert [group.odd for group in diagnosis.ranks] == [False, False, False, True]


def test_a_rank_whose_peers_have_finished_its_call_has_a_faulty_gpu(tmp_path):
    ahead = ["0 4 all_reduce", "0 5 all_reduce!"]
    diagnosis = recorded(tmp_path, ahead, ahead, ["0 4 all_reduce!", "0 5 all_reduce!"], ahead)
    assert gist(diagnosis) == ("inconclusive", "collective-straggler", (2,))
    assert "GPUs of rank 2" in diagnosis.leads[0].fix


def test_the_earliest_mismatch_counts(tmp_path):
    usual = ["0 4 all_reduce!", "0 5 broadcast!"]
    diagnosis = recorded(
        tmp_path, usual, ["0 4 all_reduce_barrier!", "0 5 all_reduce!"], usual, usual
    )
    assert gist(diagnosis) == ("deadlock", "collective-mismatch", (1,))
    assert "rank 1 in barrier 4" in diagnosis.summary


def test_a_mismatch_that_every_rank_has_got_past_is_no_sure_deadlock(tmp_path):
    later = [f"0 {number} all_reduce" for number in range(2, 200)]
    usual = ["0 1 all_reduce", *later]
    diagnosis = recorded(tmp_path, usual, usual, usual, ["0 1 broadcast", *later])
    assert gist(diagnosis) == ("inconclusive", "collective-mismatch", (3,))


def test_the_parts_of_a_finished_batch_are_not_pending(tmp_path):
    def rank(number, ending):
        return [f"0 1 send {number}->{(number + 1) % 4}!", f"0 1 coalesced{ending}"]

    assert not recorded(tmp_path, *(rank(number, "") for number in range(4))).leads
    pending = recorded(tmp_path, *(rank(number, "!") for number in range(4)))
    assert gist(pending) == ("inconclusive", "collective-straggler", ())


def timeout(
    rank, operation="ALLREDUCE", size=8, group="PG ID 0 PG GUID 0(default_pg) ", within=None
):
    head = f"[rank{rank}]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:616] "
    within = rank if within is None else within
    return (
        f"{head}[Rank {within}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=41, "
        f"OpType={operation}, NumelIn={size}, NumelOut={size}, Timeout(ms)=600000) ran for 600017 "
        "milliseconds before timing out.\n"
        f"{head}[{group}Rank {within}]  failure detected by watchdog at work sequence id: 41 PG "
        "status: last enqueued work: 44, last completed work: 40\n"
        f"{head}Stack trace of the failed collective: \n"
        "#0 all_reduce from /venv/site-packages/torch/distributed/distributed_c10d.py:2806\n"
        f"#1 run_{operation.lower()} from /app/train.py:12\n"
        "frame #0: c10d::ProcessGroupNCCL::WorkNCCL::checkTimeout() + 0x282 (0x7f1 in /lib/libtorch_cuda.so)\n"
    )


def told_to_dump(rank, enqueued):
    return (
        f"[rank{rank}]:[E101 10:00:01.1 ProcessGroupNCCL.cpp:1746] [PG ID 0 PG GUID 0(default_pg) "
        f"Rank {rank}] Received a dump signal due to a collective timeout from  rank 0 and we will "
        f"try our best to dump. Last enqueued NCCL work: {enqueued}, last completed NCCL work: 40.\n"
    )


def test_the_rank_that_never_issued_it_is_the_suspect():
    diagnosis = analyze(timeout(0) + told_to_dump(1, 43) + told_to_dump(2, 40) + timeout(3))
    assert gist(diagnosis) == ("stalled", "collective-straggler", (2,))
    assert "number 40" in diagnosis.leads[0].evidence[0]


@pytest.mark.parametrize("odd", [{"operation": "BROADCAST"}, {"size": 1}])
def test_one_number_with_two_calls_is_a_mismatch(odd):
    diagnosis = analyze(timeout(0) + timeout(1, **odd) + timeout(2))
    assert gist(diagnosis) == ("deadlock", "collective-mismatch", (1,))
    assert "(train.py:12)" in diagnosis.summary


def test_one_number_in_two_groups_is_none():
    other = timeout(1, "BROADCAST", group="PG ID 1 PG GUID 7(tensor) ", within=0)
    unnamed = timeout(1, "BROADCAST", group="")
    assert analyze(timeout(0) + other + timeout(2)).verdict == "stalled"
    assert analyze(timeout(0, group="") + unnamed + timeout(2, group="")).verdict == "stalled"


def test_when_all_have_come_nobody_is_blamed():
    assert gist(analyze("".join(map(timeout, range(3))))) == ("stalled", "collective-straggler", ())


def test_silence_is_a_clue_unless_ray_has_folded_lines():
    text = timeout(0) + timeout(2) + timeout(3)
    assert gist(analyze(text))[2] == (1,)
    assert gist(analyze(text.replace("out.\n", "out. [repeated 2x across cluster]\n")))[2] == ()


def test_a_monitored_barrier_names_the_late_ranks():
    text = (
        "[rank0]:[E101 10:00:00.1 ProcessGroupGloo.cpp:71] [Rank 0]: Ranks 2, 3 failed to pass "
        "monitoredBarrier in 5000 ms\n"
    )
    assert gist(analyze(text)) == ("stalled", "collective-straggler", (2, 3))


def test_the_watchdogs_abort_is_no_crash_and_a_dump_shows_the_late_rank():
    dump = (
        "[rank1]: Fatal Python error: Aborted\n"
        "[rank1]: Current thread 0x00007f01 (most recent call first):\n"
        '[rank1]:   File "/app/data.py", line 5 in decode\n'
        '[rank1]:   File "/app/train.py", line 30 in <module>\n'
    )
    diagnosis = analyze(timeout(0) + dump + timeout(2))
    assert gist(diagnosis)[1:] == ("collective-straggler", (1,))
    assert "decode (data.py:5)" in diagnosis.summary


@pytest.mark.parametrize(("top", "blamed"), [("decode (data.py:5)", (2,)), (None, None)])
def test_ranks_that_wait_for_their_gpus_may_wait_for_one_outside_cuda(top, blamed):
    def stack(rank, frame):
        lines = ['Thread 7 (idle): "MainThread"', f"    {frame}", "    step (train.py:9)"]
        return "".join(f"[rank{rank}]: {line}\n" for line in lines)

    waits = "synchronize (torch/cuda/__init__.py:801)"
    leads = analyze(stack(0, waits) + stack(1, waits) + stack(2, top or waits)).leads
    assert (
        next((lead.ranks for lead in leads if lead.rule == "collective-straggler"), None) == blamed
    )
