/* Other ways in which one thread wakes another, and so orders what the two do: a futex, on which
   Rust, GLib and C++20 build their queues and barriers, and an event loop's pipe or eventfd. */

#include <linux/futex.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim.h"

enum {
    FUTEX_CHANNELS = 4093,
    MOST_DESCRIPTORS = 4096,
};

/* Only their addresses are used, as the names of channels. Futexes that share one look ordered. */
static int64_t futex_channels[FUTEX_CHANNELS], pipe_channels[MOST_DESCRIPTORS];
static const void *channel_by_descriptor[MOST_DESCRIPTORS];

static void announce_at(const void *channel) {
    if (channel && enter_shim()) {
        announce(lock_at(channel, CHANNEL));
        leave_shim();
    }
}

static void hear_at(const void *channel) {
    if (channel && enter_shim()) {
        hear(find_lock(channel));
        leave_shim();
    }
}

__attribute__((noinline)) static long futex(const long *arguments, const void *caller) {
    int operation = arguments[1] & FUTEX_CMD_MASK;
    bool is_watched = !is_within(allocator, caller) && !is_within(interpreter, caller);
    const void *channel =
        is_watched ? &futex_channels[(unsigned long)arguments[0] / sizeof(int) % FUTEX_CHANNELS]
                   : NULL;
    if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET)
        announce_at(channel);
    long result = REAL(syscall)(SYS_futex, arguments[0], arguments[1], arguments[2], arguments[3],
                                arguments[4], arguments[5]);
    if (result == 0 && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET))
        hear_at(channel);
    return result;
}

/* Like libc's own, it passes on six arguments whether or not they were given. */
FORWARDING long syscall(long number, ...) {
    va_list list;
    va_start(list, number);
    long arguments[6];
    for (unsigned index = 0; index < COUNT(arguments); index++)
        arguments[index] = va_arg(list, long);
    va_end(list);
    if (number == SYS_futex)
        return futex(arguments, HERE.caller);
    return REAL(syscall)(number, arguments[0], arguments[1], arguments[2], arguments[3],
                         arguments[4], arguments[5]);
}

static const void *channel_at(int descriptor) {
    return (unsigned)descriptor < MOST_DESCRIPTORS ? channel_by_descriptor[descriptor] : NULL;
}

static void connect_ends(int one, int other) {
    if ((unsigned)one >= MOST_DESCRIPTORS || (unsigned)other >= MOST_DESCRIPTORS)
        return;
    channel_by_descriptor[one] = channel_by_descriptor[other] = &pipe_channels[one];
    if (self.state == WATCHED && enter_shim()) {
        retire_lock_at(&pipe_channels[one]);
        leave_shim();
    }
}

static int connected(const int ends[2], int result) {
    if (result == 0)
        connect_ends(ends[0], ends[1]);
    return result;
}

EXPORTED int pipe(int ends[2]) {
    return connected(ends, REAL(pipe)(ends));
}

EXPORTED int pipe2(int ends[2], int flags) {
    return connected(ends, REAL(pipe2)(ends, flags));
}

EXPORTED int socketpair(int domain, int type, int protocol, int ends[2]) {
    return connected(ends, REAL(socketpair)(domain, type, protocol, ends));
}

/* sys/eventfd.h is left out, since before glibc 2.21 it gave `count` another type. */
EXPORTED int eventfd(unsigned count, int flags) {
    int descriptor = REAL(eventfd)(count, flags);
    connect_ends(descriptor, descriptor);
    return descriptor;
}

EXPORTED int close(int descriptor) {
    /* The child of a vfork shares our memory, but not our descriptors. */
    if (channel_at(descriptor) && getpid() == process_id)
        channel_by_descriptor[descriptor] = NULL;
    return REAL(close)(descriptor);
}

/* A process that has recorded nothing yet has nothing to order. */
static void before_write(int descriptor) {
    if (self.state == WATCHED)
        announce_at(channel_at(descriptor));
}

static ssize_t after_read(int descriptor, ssize_t result) {
    if (result > 0 && self.state == WATCHED)
        hear_at(channel_at(descriptor));
    return result;
}

EXPORTED ssize_t write(int descriptor, const void *data, size_t size) {
    before_write(descriptor);
    return REAL(write)(descriptor, data, size);
}

EXPORTED ssize_t send(int descriptor, const void *data, size_t size, int flags) {
    before_write(descriptor);
    return REAL(send)(descriptor, data, size, flags);
}

EXPORTED ssize_t read(int descriptor, void *data, size_t size) {
    return after_read(descriptor, REAL(read)(descriptor, data, size));
}

EXPORTED ssize_t recv(int descriptor, void *data, size_t size, int flags) {
    return after_read(descriptor, REAL(recv)(descriptor, data, size, flags));
}

/* What `read` becomes under _FORTIFY_SOURCE. */
EXPORTED ssize_t __read_chk(int descriptor, void *data, size_t size, size_t room) {
    return after_read(descriptor, REAL(__read_chk)(descriptor, data, size, room));
}

EXPORTED int eventfd_write(int descriptor, uint64_t value) {
    before_write(descriptor);
    return REAL(eventfd_write)(descriptor, value);
}

EXPORTED int eventfd_read(int descriptor, uint64_t *value) {
    int result = REAL(eventfd_read)(descriptor, value);
    after_read(descriptor, result == 0);
    return result;
}
