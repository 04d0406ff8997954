/* Once-flags, and the guards of C++'s function-local statics. */

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "shim.h"

enum {
    ONCE_DONE = 2, /* __PTHREAD_ONCE_DONE */
    /* A guard's word, as libstdc++ has it. */
    GUARD_DONE = 1,
    GUARD_PENDING = 1 << 8,
    GUARD_WAITED_FOR = 1 << 16,
};

/* The kernel does the reading, since the memory may have been unmapped. */
static bool differs_from(const void *word, int value) {
    return quiet_syscall(SYS_futex, (long)word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, (long)word,
                         value) == -EAGAIN;
}

/* An exception or a cancellation leaves pthread_once without coming back through us. */
bool has_once_ended(const pthread_once_t *once) {
    return !differs_from(once, PTHREAD_ONCE_INIT) || !differs_from(once, ONCE_DONE);
}

/* One that we saw initialised and that now is not, is a new one. */
static uint32_t initialiser_at(const void *address, enum lock_kind kind, bool is_done) {
    uint32_t id = lock_at(address, kind);
    if (is_done || !(lock_record(id)->flags & IS_INITIALISED))
        return id;
    retire_lock_at(address);
    return lock_at(address, kind);
}

static void finish_initialiser(const void *address, bool is_done) {
    if (enter_shim()) {
        struct hold *held = hold_at(address);
        if (held && is_done)
            flag_lock(held->lock, IS_INITIALISED);
        if (held)
            let_go(held);
        leave_shim();
    }
}

EXPORTED int pthread_once(pthread_once_t *once, void (*initialise)(void)) {
    bool is_done = __atomic_load_n(once, __ATOMIC_ACQUIRE) == ONCE_DONE;
    const void *caller = HERE.caller;
    if (!is_within(allocator, caller) && !is_within(unwinder, caller) && enter_shim()) {
        uint32_t id = initialiser_at(once, ONCE,
                                     __atomic_load_n(once, __ATOMIC_ACQUIRE) != PTHREAD_ONCE_INIT);
        /* A thread that has been past it once can never wait there again. */
        bool could_wait = (is_first_visit(id) && (self.held_count || self.gil)) || !is_done;
        uint32_t request = could_wait ? ask(id, 0, HERE) : 0;
        if (!is_done && hold(id, once, request))
            self.open_onces++;
        leave_shim();
    }
    int result = REAL(pthread_once)(once, initialise);
    if (!is_done)
        finish_initialiser(once, true);
    return result;
}

/* ThreadSanitizer's own guards, which ours displace, would tell it of the order. */
__attribute__((weak)) void __tsan_acquire(void *address), __tsan_release(void *address);

/* The guards are done here in full, since the library that has them may be unloaded. */
static bool win_guard(int *guard) {
    for (;;) {
        int seen = 0;
        if (__atomic_compare_exchange_n(guard, &seen, GUARD_PENDING, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
            return true;
        if (seen & GUARD_DONE)
            return false;
        int waited_for = seen | GUARD_WAITED_FOR;
        if (__atomic_compare_exchange_n(guard, &seen, waited_for, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
            quiet_syscall(SYS_futex, (long)guard, FUTEX_WAIT, waited_for, 0, 0, 0);
    }
}

static void leave_guard(int *guard, int state) {
    finish_initialiser(guard, state == GUARD_DONE);
    if (__tsan_release)
        __tsan_release(guard);
    if (__atomic_exchange_n(guard, state, __ATOMIC_ACQ_REL) & GUARD_WAITED_FOR)
        quiet_syscall(SYS_futex, (long)guard, FUTEX_WAKE, INT_MAX, 0, 0, 0);
}

static __thread unsigned open_guards;

EXPORTED int __cxa_guard_acquire(int *guard) {
    /* It may be a recursion, for which the C++ runtime has its own error. */
    if (open_guards && __atomic_load_n(guard, __ATOMIC_ACQUIRE) & GUARD_PENDING) {
        int (*runtimes)(int *) = next_definition("__cxa_guard_acquire");
        const char *is_alone = first_definition("__libc_single_threaded", NULL);
        if (runtimes && is_alone && *is_alone)
            return runtimes(guard);
    }
    uint32_t id = 0, request = 0;
    if (!is_within(allocator, HERE.caller) && enter_shim()) {
        id = initialiser_at(guard, GUARD, __atomic_load_n(guard, __ATOMIC_ACQUIRE) != 0);
        request = ask(id, 0, HERE);
        leave_shim();
    }
    bool has_won = win_guard(guard);
    if (__tsan_acquire)
        __tsan_acquire(guard);
    if (!has_won)
        return 0;
    open_guards++;
    if (request && enter_shim()) {
        hold(id, guard, request);
        leave_shim();
    }
    return 1;
}

EXPORTED void __cxa_guard_release(int *guard) {
    open_guards--;
    leave_guard(guard, GUARD_DONE);
}

EXPORTED void __cxa_guard_abort(int *guard) {
    open_guards--;
    leave_guard(guard, 0);
}
