"""Process 1, as in a container, cannot be killed and adopts every orphan."""

import contextlib
import os
import signal

from triage.capture.linux import procfs


def continue_as_child() -> None:
    """Returns in a fork. Process 1 stays behind, to pass on signals and the exit status."""
    if os.getpid() != 1 or len(procfs.thread_ids(1)) > 1:  # a fork would lose the other threads
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if (child := os.fork()) == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    while True:
        received = signal.sigwaitinfo(signal.valid_signals())
        was_typed = received.si_code > 0  # the terminal signals the child as well
        if received.si_signo != signal.SIGCHLD and not was_typed:
            os.kill(child, received.si_signo)
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == child:
                    status = os.waitstatus_to_exitcode(reaped[1])
                    os._exit(status if status >= 0 else 128 - status)
