/* Which signals have a handler. A set of signals has bit N-1 for signal N, as in the kernel. */

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim.h"

uint64_t caught_signals;

uint64_t blocked_signals(void) {
    uint64_t blocked = 0;
    quiet_syscall(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)&blocked, sizeof blocked, 0, 0);
    return blocked;
}

static void note_handler(int number, sighandler_t handler) {
    /* The child of a vfork shares our memory, and resets its handlers before it calls exec. */
    if (process_id && getpid() != process_id)
        return;
    uint64_t bit = (uint64_t)1 << (number - 1);
    if (handler == SIG_DFL || handler == SIG_IGN)
        __atomic_fetch_and(&caught_signals, ~bit, __ATOMIC_RELAXED);
    else
        __atomic_fetch_or(&caught_signals, bit, __ATOMIC_RELAXED);
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    sighandler_t handler = action ? action->sa_handler : NULL;
    int result = REAL(sigaction)(number, action, before);
    if (action && result == 0)
        note_handler(number, handler);
    return result;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler) {
    sighandler_t before = REAL(signal)(number, handler);
    if (before != SIG_ERR)
        note_handler(number, handler);
    return before;
}

/* What `signal` means in a strict C mode. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler) {
    sighandler_t before = REAL(__sysv_signal)(number, handler);
    if (before != SIG_ERR)
        note_handler(number, handler);
    return before;
}
