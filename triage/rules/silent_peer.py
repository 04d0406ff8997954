"""Lead: a thread waits mid-task on a socket, pipe, file or device.

The cause lies at the other end. A live capture names that end, and says how long the thread has
waited.

Look at the peer, and give the call a timeout.
"""

from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.examples import READ_BOTH
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C": """
        struct pollfd peer = {fd, POLLIN};   // POLLOUT, to write
        if (poll(&peer, 1, 30000) == 0) return -ETIMEDOUT;
    """,
    "Rust": """
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    """,
    "Python": """
        connection.settimeout(30)   # or the timeout= of the call
    """,
}
ONE_ORDER: Examples = {
    "C": """
        int up = open("up", is_server ? O_RDONLY : O_WRONLY);   // both sides open "up" first
        int down = open("down", is_server ? O_WRONLY : O_RDONLY);
    """,
}


def _behind_gpu(case: Case) -> Claim:
    return Claim(
        f"{case.crowd('wait')} for the GPU in {case.located(case.first)}. CUDA spins while it "
        "waits, so the thread looks busy; the cause is earlier work that has not finished.",
        Fix(
            "look for a kernel before {site} that never ends, or a collective that another rank "
            "has not joined. With CUDA_LAUNCH_BLOCKING=1 the stack shows which.",
            site=case.users_call(),
        ),
        "",
    )


def _in_kernel(case: Case) -> Claim:
    actor, duration = case.first, phrases.duration(case.first)
    labels = (meaning.label for meaning in actor.stack.meanings if meaning.label)
    need = next(labels, "needs its disk or its file system")
    since = f", for {duration} so far" if duration else ""
    return Claim(
        f"{case.crowd('wait')} in the kernel, in {case.located(actor)}{since}: it {need}.",
        Fix("check that storage, and read dmesg. No debugger can attach until the wait ends."),
        "",
    )


def explain(case: Case) -> Claim:
    actor, duration = case.first, phrases.duration(case.first)
    reading = actor.thread.reading
    peer = reading.endpoint if reading else None
    if actor.kind == "device":
        return _behind_gpu(case)
    if actor.stack.has("kernel") and actor.kind == "disk":
        return _in_kernel(case)
    if actor.kind == "fifo-open":
        return Claim(
            f"{case.crowd('wait')} in {case.located(actor)} to open {peer or 'a FIFO'}, whose "
            "other end nobody has opened.",
            Fix(
                "have the other side open that FIFO; if {site} opens two, both sides must "
                "open them in one order.",
                site=case.site(),
            ),
            ONE_ORDER,
        )
    if reading and reading.peers:
        process = "process " + " or ".join(str(pid) for pid in reading.peers[:3])
        peer = f"{peer}, in {process}," if peer else process
    summary = f"{case.crowd('wait')} for {phrases.noun(actor)} in {case.located(actor)}"
    if reading and not reading.accepted:
        summary += ", on a connection that was not accepted"
    if actor.kind == "pipe-write":
        reader = peer or "the other end"
        return Claim(
            f"{summary}; {reader} is not reading it.",
            Fix(
                "have {reader} read this pipe while it waits for anything else, such as "
                "another pipe or this process's end.",
                reader=reader,
            ),
            READ_BOTH,
        )
    silence = f"has been silent for {duration}" if duration else "may have stopped answering"
    peer = peer or "the other end"
    is_named = reading and reading.endpoint and reading.endpoint in summary
    owner = f"process {reading.peers[0]}" if reading and reading.peers else "the other end"
    summary = f"{summary}; {owner if is_named else peer} {silence}."
    if case.has_timeout(actor):
        return Claim(summary, Fix("find out why {peer} does not answer.", peer=peer), "")
    fix = Fix(
        "find out why {peer} does not answer, and give the call in {site} a timeout.",
        peer=peer,
        site=case.users_call(),
    )
    return Claim(summary, fix)


RULE = Rule("silent-peer", __doc__, EXAMPLES, explain, ("silence",))
