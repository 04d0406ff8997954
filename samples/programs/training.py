"""PyTorch jobs of three ranks that hang, on gloo.

    python training.py SCENE... [healthy]     # each scene is a job; the ranks are forked
    torchrun --nproc-per-node 3 training.py SCENE

With RECORD_INTO, the job times out, and each rank leaves its flight recorder in that folder.
"""

import ctypes
import importlib
import os
import socket
import sys
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

RANKS = 3
HEALTHY = "healthy" in sys.argv
RECORD_INTO = os.environ.get("RECORD_INTO")
TIMEOUT = timedelta(seconds=6 if RECORD_INTO else 1800)


def new_model():
    return DistributedDataParallel(torch.nn.Linear(4, 2))


def step(model):
    model(torch.rand(2, 4)).sum().backward()


def gather_scores():
    dist.all_gather([torch.zeros(1) for _ in range(RANKS)], torch.ones(1))


def end_epoch():
    dist.barrier()


def on_rank_0(rank):
    model = new_model()
    step(model)
    if rank == 0:
        gather_scores()
    step(model)


def uneven(rank):
    model = new_model()
    for _ in range(3 - (rank == 1)):
        step(model)
    end_epoch()


def skipped(rank):
    model = new_model()
    for batch in range(4):
        if (rank, batch) == (2, 2):
            continue
        step(model)
    end_epoch()


def joined(rank):
    model = new_model()
    with model.join():
        for _ in range(4 - 2 * (rank == 1)):
            gather_scores()
            step(model)


def look_up_label(rank):
    return {"cat": 0}["dog" if rank == 1 else "cat"]


def raised(rank):
    model = new_model()
    try:
        look_up_label(rank)
        step(model)
    finally:
        end_epoch()


def reduce_over(group):
    dist.all_reduce(torch.ones(2), group=group)


def groups(rank):
    both = [dist.new_group(timeout=TIMEOUT, group_desc=name) for name in ("rows", "columns")]
    for group in [*both, *(both[::-1] if rank == 2 else both)]:
        reduce_over(group)


def sends(rank):
    dist.send(torch.ones(2), dst=(rank + 1) % RANKS)


def polled(rank):
    work = dist.barrier(async_op=True) if rank else dist.broadcast(torch.ones(1), 1, async_op=True)
    while not work.is_completed():
        time.sleep(0.05)


def make_group(rank):
    if rank == 0 or HEALTHY:
        dist.new_group([0, 1], timeout=TIMEOUT)
    end_epoch()


class Pictures:
    def __init__(self, rank):
        self.path = Path(tempfile.mkdtemp(), "picture")
        if rank == 1:
            os.mkfifo(self.path)
        else:
            self.path.touch()

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return len(self.path.read_bytes())


def loader(rank):
    model = new_model()
    for _ in DataLoader(Pictures(rank), num_workers=1, worker_init_fn=end_with_parent):
        step(model)


def evaluate():
    for _ in range(6000):
        time.sleep(0.1)


def evaluates(rank):
    step(new_model())
    if rank == 0:
        evaluate()
    end_epoch()


def in_store(rank):
    store = dist.distributed_c10d._get_default_store()
    if rank == 0:
        evaluate() if HEALTHY else end_epoch()
        store.set("vocabulary", "ready")
    store.wait(["vocabulary"], TIMEOUT)


def sends_later(rank):
    """Each main thread receives, and another thread will send."""

    def send():
        time.sleep(600)
        sends(rank)

    threading.Thread(target=send, daemon=True).start()
    dist.recv(torch.ones(2), src=(rank - 1) % RANKS)


def too_few(rank):
    end_epoch()


def end_with_parent(*_):
    ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL


def record(rank):
    time.sleep(TIMEOUT.seconds / 2)
    recorder = torch._C._distributed_c10d
    Path(RECORD_INTO, f"trace_{rank}").write_bytes(recorder._dump_fr_trace())
    Path(RECORD_INTO, f"rank{rank}.json").write_bytes(recorder._dump_fr_trace_json())


def run_rank(rank, scene, address=None, started=None):
    end_with_parent()
    size = RANKS + (scene == "too_few" and not HEALTHY)
    if started and size > RANKS:
        started.release()
    dist.init_process_group("gloo", address, TIMEOUT, size, rank)
    if started:
        started.release()
    if RECORD_INTO:
        threading.Thread(target=record, args=(rank,), daemon=True).start()
    globals()[scene](rank)
    evaluate()


def run_job(scene, started):
    end_with_parent()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    mp.start_processes(run_rank, (scene, address, started), RANKS, start_method="fork")


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    scenes = [name for name in sys.argv[1:] if name != "healthy"]
    importlib.import_module("torch._dynamo")  # or each rank would, for its first model
    if "RANK" in os.environ:
        run_rank(int(os.environ["RANK"]), scenes[0])
        return
    context = mp.get_context("fork")
    started = context.Semaphore(0)
    jobs = [context.Process(target=run_job, args=(scene, started)) for scene in scenes]
    for job in jobs:
        job.start()
    for _ in range(RANKS * len(jobs)):
        started.acquire()
    print("ready", flush=True)
    for job in jobs:
        job.join()


main()
