"""Has real PyTorch jobs time out, and keeps what they leave in samples/jobs.

python -m samples.record_jobs PYTHON PROGRAM [SCENE]...

PROGRAM is a copy of programs/training.py. The files keep its path, the Python's and the host's
name, so run this where those say nothing of you.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

JOBS = Path(__file__).parent / "jobs"
SCENES = ("uneven", "raised", "groups", "sends", "evaluates", "too_few")
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=3", "--master-addr=127.0.0.1")


def record(python, program, scene):
    folder = JOBS / scene
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    environment = {"RECORD_INTO": str(folder), "OMP_NUM_THREADS": "1", "PATH": os.defpath}
    with (folder / "job.log").open("w") as log:
        subprocess.run([python, *TORCHRUN, program, scene], stdout=log, stderr=log, env=environment)


if __name__ == "__main__":
    for each in sys.argv[3:] or SCENES:
        record(sys.argv[1], sys.argv[2], each)
