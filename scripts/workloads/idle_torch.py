"""An idle PyTorch process. Its heartbeat appends each gap of over 4 ms to the file in argv[1]."""

import queue
import sys
import threading
import time
from pathlib import Path

import torch


def heartbeat():
    with Path(sys.argv[1]).open("a", buffering=1) as gaps:
        last = time.monotonic()
        while True:
            time.sleep(0.001)
            if (now := time.monotonic()) - last > 0.004:
                gaps.write(f"{now - last:.4f}\n")
            last = now


torch.set_num_threads(4)
torch.nn.Linear(512, 512)(torch.randn(256, 512)).sum().backward()
for target in (heartbeat, queue.Queue().get, threading.Event().wait):
    threading.Thread(target=target, daemon=True).start()
print("ready", flush=True)
time.sleep(2400)
