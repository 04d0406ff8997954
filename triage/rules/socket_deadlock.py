"""The two ends of a local connection wait for each other, or a server calls itself.

Both sides read first, or both write more than the buffers hold before they read. A server with one
thread that sends a request to its own port never gets to accept it. A timeout that is set on a
socket cannot be seen from outside, so this is always `possible`.

Agree on who speaks first, read while you write, and call your own code directly.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS, SOCKETS

EXAMPLES: Examples = {
    "C": """
        send(fd, request, length, 0);   // all of it, with its terminator
        recv(fd, reply, sizeof reply, 0);
    """,
    "Python": """
        connection.sendall(request + b"\\\\n")   # all of it, with its terminator
        reply = connection.recv(4096)
    """,
    "Rust": """
        writeln!(stream, "{request}")?;   // all of it, with its terminator
        stream.flush()?;
        reader.read_line(&mut reply)?;
    """,
}
READ_MEANWHILE: Examples = {
    "C": """
        pthread_create(&reader, NULL, read_replies, &fd);   // before the large write
        send(fd, batch, length, 0);
    """,
    "Python": """
        threading.Thread(target=read_replies).start()   # before the large write
        connection.sendall(batch)
    """,
    "Rust": """
        let reader = thread::spawn(move || read_replies(other_handle));   // before the large write
        stream.write_all(&batch)?;
    """,
}
DIRECTLY: Examples = {
    "C": """
        status = current_status();   // in place of a request to this same server
    """,
    "Python": """
        status = current_status()   # in place of a request to this same server
    """,
    "Rust": """
        let status = current_status();   // in place of a request to this same server
    """,
}


def explain(case: Case) -> Claim | None:
    waiters = [actor for actor in case.actors if actor.kind in SOCKETS]
    if not waiters or case.kinds & LOCKS:
        return None
    waiter = min(
        waiters, key=lambda each: bool(each.thread.reading and each.thread.reading.accepted)
    )
    reading = waiter.thread.reading
    end = reading.endpoint if reading else "a socket"
    if reading and not reading.accepted and case.holder_for(waiter).kind in SOCKETS:
        return Claim(
            f"{case.crowd('wait', waiter)} in {case.site(waiter)} for {end}, a server that "
            f"{case.may('is')} too busy with this very call to accept it.",
            Fix(
                "in {waiter}, call the server's code directly, or serve on more threads.",
                waiter=case.site(waiter),
            ),
            DIRECTLY,
            waiter,
        )
    summary = f"the ends of {end} {case.may('wait')} for each other: {case.cycle()}."
    if case.waiter_of("socket-write"):
        fix = Fix(
            "read on another thread during the writes in {sites}, or send in smaller turns.",
            sites=case.sites(),
        )
        return Claim(summary, fix, READ_MEANWHILE)
    fix = Fix(
        "have exactly one end send its whole message before it gets to the read in {sites}.",
        sites=case.sites(),
    )
    return Claim(summary, fix)


RULE = Rule("socket-deadlock", __doc__, EXAMPLES, explain)
