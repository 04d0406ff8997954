"""Reading the flight recorders of a large job, against merely unpickling them.

python -m scripts.benchmark_job
"""

import pickle
import sys
import tempfile
from pathlib import Path

from samples.record_jobs import JOBS
from scripts.benchmark import TRIAGE, best, row

ENTRIES, RANKS_IN_A_GROUP = 2000, 8
UNPICKLE = """
import pathlib, pickle, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    pickle.loads(path.read_bytes())
"""


def write_job(folder, ranks):
    """Entries that PyTorch wrote, over the world and a small group. Rank 5 lacks the last."""
    real = pickle.loads((JOBS / "uneven/trace_0").read_bytes())
    model = real["entries"][-1] | {"profiling_name": "nccl:all_reduce"}
    for rank in range(ranks):
        first = rank - rank % RANKS_IN_A_GROUP
        names = ["0", str(1 + rank // RANKS_IN_A_GROUP)]
        members = [range(ranks), range(first, min(first + RANKS_IN_A_GROUP, ranks))]
        entries = [
            model
            | {
                "record_id": count,
                "pg_id": 1 - count % 2,
                "process_group": (names[1 - count % 2], "undefined"),
                "collective_seq_id": 1 + count // 2,
                "time_created_ns": model["time_created_ns"] + count,
                "frames": list(model["frames"]),
                "input_sizes": [[count % 7, 16]],
                "output_sizes": [[count % 7, 16]],
                "input_dtypes": ["Float"],
                "output_dtypes": ["Float"],
                "retired": count < ENTRIES - 1,
                "state": "completed" if count < ENTRIES - 1 else "scheduled",
            }
            for count in range(ENTRIES - (rank == 5))
        ]
        pairs = zip(names, members, strict=True)
        config = {name: {"name": name, "ranks": str(list(its))} for name, its in pairs}
        dump = real | {"entries": entries, "pg_config": config}
        (folder / f"trace_{rank}").write_bytes(pickle.dumps(dump, 2))


def main():
    times = {}
    for ranks in (102, 1024):
        with tempfile.TemporaryDirectory() as folder:
            write_job(Path(folder), ranks)
            ours, plain = best([TRIAGE, folder], [sys.executable, "-c", UNPICKLE, folder], rounds=2)
        times[ranks] = ours[0]
    row("1,024 recorders: time, against unpickling", ours[0], plain[0], "s", 3)
    row("1,024 recorders: time, against 102", times[1024], times[102], "s", 12)
    row("1,024 recorders: memory, against 1 GB", ours[1], 1000, "MB", 1)


if __name__ == "__main__":
    main()
