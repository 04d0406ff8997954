/* The stack of a request. Unwinding costs microseconds, so a site is only unwound while that
   still shows something new, and within a budget. */

#include <errno.h>
#include <execinfo.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>

#include "python.h"

#pragma weak backtrace

enum {
    SETTLED_AFTER = 8,
    FIRST_BUDGET = 3000,
    BUDGET_PER_SECOND = 1000,
    SMALLEST_PAGE = 4096,
};

#if defined(__x86_64__)
static const char sigreturn[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"; /* mov $15, %rax; syscall */
#else
static const char sigreturn[] = "\x68\x11\x80\xd2\x01\x00\x00\xd4"; /* mov x8, #139; svc #0 */
#endif

struct range allocator, unwinder;

static bool has_unwinder, has_own_allocator;
static int64_t started_at, spent;

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void prepare_unwinder(void) {
    void *unused;
    /* Its first call loads libgcc, which must not happen under a lock. */
    has_unwinder = backtrace(&unused, 1) > 0;
    started_at = milliseconds();
    /* Unwinding may take libgcc's mutex and call malloc, so neither's own locks are watched. */
    struct range libc = code_around(first_definition("getpid", NULL));
    struct range program = code_around((const void *)getauxval(AT_ENTRY));
    const void *malloc_in_use = first_definition("malloc", NULL);
    has_own_allocator = is_within(program, malloc_in_use);
    if (!is_within(libc, malloc_in_use) && !has_own_allocator)
        allocator = code_around(malloc_in_use);
    const void *in_libgcc = next_definition("__register_frame_info");
    if (!is_within(libc, in_libgcc))
        unwinder = code_around(in_libgcc);
}

/* libgcc only locks once a JIT has given it frames, and from then on it may call malloc. An
   allocator inside the executable cannot be told from the rest, so we stop unwinding. */
void note_unwinders_lock(void) {
    if (has_own_allocator)
        has_unwinder = false;
}

static bool is_signal_return(const void *address) {
    size_t size = sizeof sigreturn - 1;
    bool is_in_one_page = (uintptr_t)address % SMALLEST_PAGE + size <= SMALLEST_PAGE;
    return address && is_in_one_page && !memcmp(address, sigreturn, size);
}

struct native_stack {
    void *addresses[MOST_FRAMES];
    unsigned first, count;
    bool is_in_handler;
};

/* It begins with our own wrapper, whose name says which call it is. */
static void unwind(struct native_stack *stack, const void *caller) {
    if (!has_unwinder)
        note_gap(NO_UNWINDER);
    if (!has_unwinder || !begin_reading_modules()) {
        stack->addresses[stack->count++] = (void *)caller;
        return;
    }
    unsigned depth = backtrace(stack->addresses, MOST_FRAMES);
    end_reading_modules();
    for (unsigned index = 1; index < depth && !stack->first; index++)
        if (stack->addresses[index] == caller)
            stack->first = index - 1;
    /* The last address may be one that the unwinder could make nothing of. */
    unsigned end = stack->first;
    while (end < depth && !(end + 1 < depth && is_signal_return(stack->addresses[end])))
        end++;
    stack->count = end - stack->first;
    stack->is_in_handler = end < depth;
}

static uint32_t entry_for(const struct native_stack *native, struct python_stack *python) {
    void *const *addresses = native->addresses + native->first;
    uint64_t blocked = caught_signals ? blocked_signals() : 0;
    /* The kernel blocks a signal while its handler runs, unless told not to. */
    uint64_t signals = caught_signals & ~blocked;
    if (native->is_in_handler && caught_signals & blocked)
        signals = caught_signals & blocked;
    if (python->handled_signals)
        signals = python->handled_signals;
    uint32_t flags = (native->is_in_handler || python->handled_signals ? IN_HANDLER : 0) |
                     (python->is_collector_off ? COLLECTOR_OFF : 0);

    uint64_t hash = mix(mix(python->hash, signals), flags);
    for (unsigned index = 0; index < native->count; index++)
        hash = mix(hash, (uintptr_t)addresses[index]);
    uint32_t known = known_entry(hash);
    if (known)
        return known;

    unsigned count = native->count + python->count;
    struct stack_entry *entry =
        new_entry(hash, STACK, sizeof *entry + count * sizeof *entry->frames);
    if (entry) {
        entry->signals = signals;
        entry->flags = flags;
        entry->count = count;
        place_in_modules(addresses, entry->frames, native->count);
        if (python->count)
            walk_python_stack(python, entry->frames + native->count);
    }
    return offset_of_entry(entry);
}

/* With no caller it is a call from Python, and native frames only matter under a native lock. */
uint32_t stack_at(const void *caller) {
    int saved = errno;
    struct native_stack native = {0};
    struct python_stack python = {0};
    if (caller || holds_native_lock())
        unwind(&native, caller);
    /* Frames are objects, which cannot be made in the middle of the interpreter's own work. */
    bool is_interrupted = native.is_in_handler || self.collection || is_within(interpreter, caller);
    if (!caller || (!is_interrupted && holds_gil()))
        walk_python_stack(&python, NULL);
    uint32_t stack = entry_for(&native, &python);
    errno = saved;
    return stack;
}

static bool has_budget(void) {
    return spent < FIRST_BUDGET + (milliseconds() - started_at) * BUDGET_PER_SECOND / 1000;
}

uint32_t stack_for(struct site site, bool *is_guessed) {
    uint64_t key = mix(site.key, (uintptr_t)self.routine);
    struct known_site *known = &tables->sites[key % COUNT(tables->sites)];
    struct known_site earlier = *known;
    *is_guessed = earlier.key == key && (earlier.repeats >= SETTLED_AFTER || !has_budget());
    if (*is_guessed)
        return earlier.stack;
    spent += earlier.key == key;
    uint32_t stack = stack_at(site.caller);
    *known = (struct known_site){key, stack, stack == earlier.stack ? earlier.repeats + 1 : 1};
    return stack;
}
