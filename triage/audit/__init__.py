"""A run that passes -> the deadlocks that another schedule would hit. In the order to read them:

shim/           the C library that records each request for a lock, inside the command
build.py        finds or compiles it
preload.py      the folder and the environment that an audited command gets
records.py      one process's records, as Python values
orders.py       a request with all that its thread held, and whether two can wait at once
cycles.py       rings of orders
reentries.py    the hangs that show no ring: handlers, finalisers, initialisers, second reads
frames.py       recorded stacks -> frames
hangs.py        a prediction -> the snapshot that its hang would give
blocking.py     the waits that `--audit-gil` reports
gaps.py         what was not watched
diagnosis.py    all of that -> one diagnosis, by the rules of any other
"""
