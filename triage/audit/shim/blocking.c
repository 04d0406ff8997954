/* `--audit-gil`: counts the joins, condition waits and future waits that are made with the GIL. */

#include "python.h"

void note_blocking_call(enum blocking_kind kind, const void *caller) {
    if (!audits_gil || is_within(interpreter, caller) || !holds_gil() ||
        !enter_shim_for(audits_gil))
        return;
    uint32_t stack = stack_at(caller);
    uint64_t hash = mix(mix(BLOCKING_CALL, kind), stack);
    uint32_t known = known_entry(hash);
    struct blocking_entry *entry =
        known ? (void *)&records->text[known] : new_entry(hash, BLOCKING_CALL, sizeof *entry);
    if (entry) {
        entry->kind = kind;
        entry->stack = stack;
        __atomic_fetch_add(&entry->hits, 1, __ATOMIC_RELAXED);
    }
    leave_shim();
}

/* std::__atomic_futex_unsigned_base::_M_futex_wait_until and _until_steady, behind std::future. */
#define WAIT_UNTIL                                                                                 \
    "_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait_untilEPjjbNSt6chrono8durationIlSt5ratioIL" \
    "l1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE"
#define WAIT_UNTIL_STEADY                                                                          \
    "_ZNSt28__atomic_futex_unsigned_base26_M_futex_wait_until_steadyEPjjbNSt6chrono8durationIlSt5" \
    "ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE"

typedef bool futex_wait(void *this, unsigned *word, unsigned value, bool has_timeout, long seconds,
                        long nanoseconds);
EXPORTED futex_wait wait_until __asm__(WAIT_UNTIL);
EXPORTED futex_wait wait_until_steady __asm__(WAIT_UNTIL_STEADY);

bool wait_until(void *this, unsigned *word, unsigned value, bool has_timeout, long seconds,
                long nanoseconds) {
    static futex_wait *real;
    if (!real)
        real = next_definition(WAIT_UNTIL);
    note_blocking_call(BLOCKS_IN_FUTURE, HERE.caller);
    return real(this, word, value, has_timeout, seconds, nanoseconds);
}

bool wait_until_steady(void *this, unsigned *word, unsigned value, bool has_timeout, long seconds,
                       long nanoseconds) {
    static futex_wait *real;
    if (!real)
        real = next_definition(WAIT_UNTIL_STEADY);
    note_blocking_call(BLOCKS_IN_FUTURE, HERE.caller);
    return real(this, word, value, has_timeout, seconds, nanoseconds);
}
