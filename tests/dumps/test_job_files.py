"""What a job leaves when it dies. A real PyTorch wrote the files in samples/jobs."""

import gzip
import json
import pickle
import random
import shutil
import textwrap

import pytest

from samples.record_jobs import JOBS
from tests.support import diagnosed as diagnose
from tests.support import opening, refusal, report, said
from triage import TriageError, analyze
from triage.pipeline.dumps import analyze_files
from triage.pipeline.inputs import files_in
from triage.report.terminal import to_text
from triage.saved.json import load_saved, to_json

EXPECTED = {
    "uneven": ("deadlock", "collective-mismatch", (1,), "end_epoch"),
    "raised": ("deadlock", "collective-mismatch", (1,), "KeyError: 'dog' in look_up_label"),
    "groups": ("deadlock", "group-order", (2,), "reduce_over"),
    "sends": ("stalled", "collective-mismatch", (0, 1, 2), "none receives"),
    "evaluates": ("stalled", "collective-straggler", (0,), "in barrier 5 for rank 0"),
    "too_few": ("stalled", "rendezvous-incomplete", (), "run_rank"),
}


def diagnosed(*paths):
    return analyze_files(files_in(paths), [], lambda status: None)


def gist(diagnosis):
    first = (*diagnosis.findings, *diagnosis.leads)[0]
    return diagnosis.verdict, first.rule, first.ranks


def log(scene):
    return (JOBS / scene / "job.log").read_text()


def recorders(scene):
    return [pickle.loads(path.read_bytes()) for path in sorted((JOBS / scene).glob("trace_*"))]


def written(folder, dumps):
    for rank, dump in enumerate(dumps):
        if dump is not None:
            (folder / f"trace_{rank}").write_bytes(pickle.dumps(dump, 2))
    return diagnosed(folder)


@pytest.mark.parametrize("scene", EXPECTED)
def test_the_files_of_a_job_make_one_diagnosis(scene):
    diagnosis = diagnosed(JOBS / scene)
    assert gist(diagnosis) == EXPECTED[scene][:3]
    assert EXPECTED[scene][3] in diagnosis.summary
    assert diagnosis.warnings == ()
    assert diagnose(load_saved(to_json(diagnosis), "it").snapshot()).summary == diagnosis.summary


@pytest.mark.parametrize("pattern", ["trace_*", "rank*.json"])
def test_recorders_alone(pattern):
    def alone(scene):
        return gist(diagnosed(*(JOBS / scene).glob(pattern)))

    assert alone("uneven") == ("deadlock", "collective-mismatch", (1,))
    # With no timeout in a log, the calls may be asynchronous ones of a job that goes on.
    assert alone("groups") == ("inconclusive", "group-order", (2,))
    assert alone("evaluates") == ("inconclusive", "collective-straggler", (0,))


def test_recorders_with_nothing_pending_give_no_all_clear(tmp_path):
    dumps = recorders("uneven")
    for dump in dumps:
        del dump["entries"][-1]
    diagnosis = written(tmp_path, dumps)
    assert said(diagnosis) == ("inconclusive",)
    assert diagnosis.summary.startswith("No rank is seen to wait in a collective")


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


def wrapped(text):
    return "\n".join(
        line[start : start + 80] for line in text.split("\n") for start in range(0, len(line), 80)
    )


AS_SAVED = {
    "plain": lambda text: text,
    "srun": prefixed("0: "),
    "kubectl": prefixed("[pod/trainer-0/main] 2026-01-01T00:00:00.123Z "),
    "ray": lambda text: text.replace("[rank", "\x1b[36m(Worker pid=7, ip=10.0.0.1)\x1b[0m [rank"),
    "tee": lambda text: text.replace("[rank1]", "[default0]:[rank1]"),
    "progress bar": lambda text: text.replace("[rank1]: Trace", " 40%|##  | 4/10[rank1]: Trace"),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "indented": lambda text: textwrap.indent(text, "    "),
    "wrapped": wrapped,
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_log_alone_as_people_save_it(way):
    diagnosis = analyze(AS_SAVED[way](log("raised")))
    assert gist(diagnosis) == ("stalled", "collective-mismatch", (1,))
    assert "KeyError: 'dog' in look_up_label" in diagnosis.summary


def test_a_log_for_each_rank(tmp_path):
    for rank in range(3):
        own = (line for line in log("uneven").splitlines() if line.startswith(f"[rank{rank}]: "))
        text = "\n".join(line.partition(" ")[2] for line in own)
        (tmp_path / f"rank{rank}.log").write_text(text, encoding="utf-16")
    assert gist(diagnosed(tmp_path)) == ("stalled", "collective-mismatch", (1,))


def test_only_the_last_attempt_of_a_restarted_job_counts():
    assert gist(analyze(log("uneven") + log("evaluates"))) == gist(analyze(log("evaluates")))


def test_an_error_with_no_wait_is_no_hang():
    lines = log("raised").splitlines()
    own = [line for line in lines if line.startswith("[rank1]")]
    end = next(index for index, line in enumerate(own) if "KeyError" in line)
    with pytest.raises(TriageError, match="no backtrace"):
        analyze("\n".join(own[: end + 1]))


def test_a_rank_that_left_nothing_is_a_clue(tmp_path):
    dumps = recorders("evaluates")
    diagnosis = written(tmp_path, [None, *dumps[1:]])
    assert gist(diagnosis) == ("inconclusive", "collective-straggler", (0,))
    assert "rank 0, which left nothing" in diagnosis.summary


def test_one_file_of_many_blames_nobody():
    assert gist(diagnosed(JOBS / "uneven/trace_0")) == ("inconclusive", "collective-straggler", ())


def test_gloo_retires_what_has_failed(tmp_path):
    dumps = recorders("evaluates")
    for dump in dumps[1:]:
        failed = dump["entries"][-1] | {"retired": True}
        dump["entries"][-1:] = [failed, failed | {"collective_seq_id": 6}]  # a second, in `finally`
    assert "in barrier 5 for rank 0" in written(tmp_path, dumps).summary


@pytest.mark.parametrize(("delay", "blamed"), [(60, (0,)), (1, ())])
def test_a_rank_that_came_after_the_timeout(tmp_path, delay, blamed):
    dumps = recorders("evaluates")
    last = dumps[1]["entries"][-1]
    dumps[0]["entries"].append(last | {"time_created_ns": last["time_created_ns"] + delay * 10**9})
    assert gist(written(tmp_path, dumps))[1:] == ("collective-straggler", blamed)


@pytest.mark.parametrize(
    ("name", "verdict"), [("all_reduce", "deadlock"), ("all_to_all", "inconclusive")]
)
def test_sizes_count_where_they_must_agree(tmp_path, name, verdict):
    dumps = recorders("uneven")
    for rank, dump in enumerate(dumps):
        dump["entries"][-1] |= {
            "profiling_name": f"gloo:{name}",
            "input_sizes": [[2, 5 + rank // 2]],
        }
    diagnosis = written(tmp_path, dumps)
    assert diagnosis.verdict == verdict
    assert ("rank 2 in all_reduce 8 on 12 elements" in diagnosis.summary) == (verdict == "deadlock")


def as_of_2_3(dump):
    kept = ("pg_id", "profiling_name", "input_sizes", "state", "retired", "frames")
    entries = [
        {key: entry[key] for key in kept} | {"seq_id": entry["collective_seq_id"]}
        for entry in dump["entries"]
    ]
    return {"version": "1.4", "entries": entries, "pg_config": {0: [0, 1, 2]}}


@pytest.mark.parametrize("schema", [as_of_2_3, lambda dump: as_of_2_3(dump)["entries"]])
def test_old_schemas(tmp_path, schema):
    diagnosis = written(tmp_path, map(schema, recorders("uneven")))
    assert gist(diagnosis) == ("deadlock", "collective-mismatch", (1,))


def test_a_compressed_pickle_and_indented_json(tmp_path):
    folder = JOBS / "uneven"
    (tmp_path / "trace_0.gz").write_bytes(gzip.compress((folder / "trace_0").read_bytes()))
    text = json.dumps(json.loads((folder / "rank1.json").read_text()), indent=2)
    (tmp_path / "rank1.json").write_text(text, encoding="utf-8-sig")
    shutil.copy(folder / "trace_2", tmp_path)
    assert gist(diagnosed(tmp_path)) == ("deadlock", "collective-mismatch", (1,))


def nested_pairs(depth):
    """A dict whose key is a tuple of two copies of a tuple of two copies, and so on."""
    return b"\x80\x02}K\x01q\x000" + b"h\x00h\x00\x86q\x000" * depth + b"h\x00K\x01s."


HARMFUL = {
    "memory": (b"\x80\x02Nr\xff\xff\xff\x7f.", "within the limits"),
    "stack": (nested_pairs(1_000_000), "within the limits"),
    "truncated": ((JOBS / "uneven/trace_0").read_bytes()[:-99], "truncated or damaged"),
    "types": (pickle.dumps({"pg_config": {}, "entries": [{"profiling_name": 1}]}), "damaged"),
    "checkpoint": (pickle.dumps({"step": 1}), "no flight recorder"),
}


@pytest.mark.parametrize("name", HARMFUL)
def test_a_harmful_pickle_is_refused(tmp_path, name):
    (tmp_path / "trace_0").write_bytes(HARMFUL[name][0])
    assert HARMFUL[name][1] in refusal(tmp_path / "trace_0")


def test_nothing_in_a_pickle_runs_and_other_pickles_stop_nothing(tmp_path):
    shutil.copytree(JOBS / "uneven", folder := tmp_path / "job")
    (folder / "state.pkl").write_bytes(b"\x80\x02cos\nmkdir\n(V%s\ntR." % bytes(tmp_path / "ran"))
    found = report(folder)
    assert not (tmp_path / "ran").exists()
    assert opening(found)["ranks"] == [1]
    assert found["warnings"] == [
        f"{folder}/state.pkl is a pickle of objects, which are never loaded."
    ]


def test_the_name_of_a_recorder_must_say_whose_it_is(tmp_path):
    shutil.copy(JOBS / "uneven/trace_0", tmp_path / "trace")
    assert "ends in the number of its rank" in refusal(tmp_path / "trace")


def test_damaged_recorders_give_a_report_or_a_clear_error(tmp_path):
    chance, odd = random.Random(1), [None, -1, 2**62, "", "x", [], {}, [[-1]], ["a", "b"], 1.5]
    reports = 0
    for _ in range(150):
        for rank in range(3):
            dump = json.loads((JOBS / f"groups/rank{rank}.json").read_text())
            place = chance.choice([dump, dump["pg_config"][""], *dump["entries"]])
            if chance.random() < 0.4:
                place[chance.choice(sorted(place))] = chance.choice(odd)
            (tmp_path / f"rank{rank}.json").write_text(json.dumps(dump))
        try:
            reports += bool(to_text(diagnosed(tmp_path), 100, colour=False))
        except TriageError as error:
            assert "flight recorder" in str(error)
    assert reports > 50


def test_redaction_drops_the_message_of_an_exception():
    assert "dog" in json.dumps(report(JOBS / "raised"))
    assert "dog" not in json.dumps(report(JOBS / "raised", "--redact")).replace('\\"dog\\"', "")
