"""One end of a pipe waits for the other, which is blocked on their pipe.

A pipe holds 64 KiB. A parent that waits for its child before reading, or reads one stream while
the child fills another, stops them both. A reader also waits for ever if it keeps a write end open.

Drain every pipe before waiting, and close the ends that you do not use.
"""

from triage.explain.case import Case
from triage.explain.examples import CLOSE_OURS, READ_BOTH
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

CLOSE: Examples = {
    "C": """
        close(ends[1]);   // or the read never sees the end
        read(ends[0], buffer, sizeof buffer);
    """,
    "Python": """
        child.stdin.close()   # or the child never sees the end
        out = child.stdout.read()
    """,
    "Rust": """
        drop(child.stdin.take());   // or the child never sees the end
        stdout.read_to_string(&mut out)?;
    """,
}
WRITE_FIRST: Examples = {
    "C": """
        fputs(request, to_peer);
        fflush(to_peer);   // or the request stays in the buffer
        fgets(reply, sizeof reply, from_peer);
    """,
    "Python": """
        print(request, file=child.stdin, flush=True)   # or the request stays in the buffer
        reply = child.stdout.readline()
    """,
    "Rust": """
        writeln!(to_peer, "{request}")?;
        to_peer.flush()?;   // or the request stays in the buffer
        from_peer.read_line(&mut reply)?;
    """,
}


DRAIN_FIRST: Examples = {
    "Python": """
        result = results.get()   # everything that the child has put
        child.join()
    """,
}
IN_A_LOOP: Examples = {
    "Python": """
        out, err = await child.communicate()   # reads both pipes, then waits
    """,
}


def explain(case: Case) -> Claim | None:
    queues = [a for a in case.objects if a.awaited and a.awaited.is_multiprocessing]
    writers = (actor for actor in case.actors if actor.kind == "pipe-write")
    feeder = next((a for a in writers if a in queues or a.stack.is_helper), None)
    if feeder and (joiner := case.waiter_of("child")):
        return Claim(
            f"{case.at(joiner)}, which cannot end until its full pipe has been read.",
            Fix(
                "in {joiner}, get everything that the child sends before joining it.",
                joiner=case.site(joiner),
            ),
            DRAIN_FIRST,
            joiner,
        )
    if case.self_held and case.first.awaited and case.first.awaited.type == "multiprocessing.Pipe":
        return Claim(
            f"{case.at()}, and only its own process {case.may('has')} the other end open.",
            Fix(
                "close this process's copy of the child's end before {site} reads.",
                site=case.site(),
            ),
            CLOSE_OURS,
        )
    are_queues = all(a.awaited and a.awaited.is_queue for a in queues)
    if queues and not feeder and (are_queues or case.signalled):
        return None  # nothing is wrong with the pipe, but with who feeds it
    summary = f"the ends of a pipe {case.may('wait')} for each other: {case.cycle()}."
    if case.waiter_of("pipe-write") and (reader := case.waiter_of(*LOCKS)):
        taker = case.taker(case.hold_on(reader))
        fix = Fix(
            "have {reader} drain the pipe without {lock}; or in {taker}, write after releasing it.",
            reader=case.site(reader),
            lock=case.wanted(reader),
            taker=taker,
        )
        return Claim(summary, fix.blaming(taker) if case.site(reader).library else fix, "")
    if writer := case.waiter_of("pipe-write"):
        peers = (clue.actor for clue in case.graph.best[case.graph.waits[writer]] if clue.actor)
        other = max(peers, key=lambda actor: bool(actor.stack.work), default=writer)
        if other.kind == "child" and other.stack.python:  # asyncio's watcher also waits for it
            summary = f"{case.at(other)}, which cannot end until its full pipe has been read."
        fix = Fix(
            "read the pipe to its end before {other} blocks, or read it on another thread.",
            other=case.site(other),
        )
        return Claim(summary, fix, IN_A_LOOP if other.thread.task else None, other)
    if sum(actor.kind == "pipe-read" for actor in case.actors) > 1:
        fix = Fix(
            "have one side write and flush before it reads, or close its end, in {sites}.",
            sites=case.sites(),
        )
        return Claim(summary, fix, WRITE_FIRST)
    if (reader := case.waiter_of("pipe-read")) and case.kinds.isdisjoint(LOCKS):
        fix = Fix(
            "flush and close every write end of the pipe before {reader} reads it.",
            reader=case.site(reader),
        )
        return Claim(summary, fix, CLOSE, reader)
    return None


RULE = Rule("pipe-deadlock", __doc__, READ_BOTH, explain)
