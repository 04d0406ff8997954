"""Hangs PyTorch 2.13: joins, with the GIL held, a thread whose thread-local needs the GIL."""

import ctypes
import subprocess
import tempfile
import threading
import time

import torch

SOURCE = b"""
#include <pthread.h>
#include <semaphore.h>
static pthread_t thread; static sem_t stop; static void (*task)(void);
static void *loop(void *unused) { task(); sem_wait(&stop); return 0; }
void group_start(void (*f)(void)) {
    task = f; sem_init(&stop, 0, 0); pthread_create(&thread, 0, loop, 0);
}
int group_stop(void) { sem_post(&stop); return pthread_join(thread, 0) + 1; }
"""
stashed = threading.Event()


@ctypes.CFUNCTYPE(None)
def stash_context():
    torch._C._stash_obj_in_tls("context", object())
    stashed.set()


library = tempfile.mkdtemp() + "/libgroup.so"
subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=SOURCE, check=True)
group = ctypes.PyDLL(library)
group.group_start(stash_context)
stashed.wait()
time.sleep(0.3)
print("ready", flush=True)
group.group_stop()
