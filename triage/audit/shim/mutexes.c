/* Mutexes and reader-writer locks. */

#include <errno.h>
#include <time.h>

#include "shim.h"

/* Bits of a mutex's __kind, from glibc's nptl/pthreadP.h. */
enum {
    TYPE_MASK = 3,
    IS_ROBUST = 16,
    IS_SHARED = 128,
};

/* From glibc 2.30. */
int pthread_mutex_clocklock(pthread_mutex_t *, clockid_t, const struct timespec *);
int pthread_rwlock_clockrdlock(pthread_rwlock_t *, clockid_t, const struct timespec *);
int pthread_rwlock_clockwrlock(pthread_rwlock_t *, clockid_t, const struct timespec *);

/* What a wrapper keeps while the real call is made. */
struct attempt {
    const void *address;
    uint32_t lock, request;
};

static inline uint32_t mutex_id(pthread_mutex_t *mutex) {
    /* Only a robust mutex uses that word, but a shared one is not this process's to write. */
    uint64_t *stamp = (uint64_t *)&mutex->__data.__list.__next;
    bool can_be_stamped = !(mutex->__data.__kind & (IS_ROBUST | IS_SHARED));
    if (can_be_stamped && is_stamp_of(*stamp, mutex))
        return *stamp;
    uint32_t id = can_be_stamped ? new_lock_at(mutex, MUTEX, stamp) : lock_at(mutex, MUTEX);
    if ((mutex->__data.__kind & TYPE_MASK) == PTHREAD_MUTEX_RECURSIVE)
        flag_lock(id, IS_RECURSIVE);
    return id;
}

static uint32_t rwlock_id(pthread_rwlock_t *rwlock) {
    uint64_t *stamp = (uint64_t *)&rwlock->__data.__pad2;
    bool can_be_stamped = !rwlock->__data.__shared;
    if (can_be_stamped && is_stamp_of(*stamp, rwlock))
        return *stamp;
    uint32_t id = can_be_stamped ? new_lock_at(rwlock, RWLOCK, stamp) : lock_at(rwlock, RWLOCK);
    if (rwlock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP)
        flag_lock(id, PREFERS_WRITERS);
    return id;
}

static inline bool is_watched(const void *address, const void *caller) {
    if (is_within(unwinder, caller)) {
        note_unwinders_lock();
        return false;
    }
    return !gil_around(address) && !is_within(allocator, caller);
}

ALWAYS_INLINE struct attempt ask_for_mutex(pthread_mutex_t *mutex, unsigned mode,
                                           struct site site) {
    struct attempt attempt = {0};
    if (is_watched(mutex, site.caller) && enter_shim()) {
        attempt = (struct attempt){mutex, mutex_id(mutex), 0};
        const struct hold *held = hold_at(mutex);
        if (!held || held->lock != attempt.lock)
            attempt.request = ask(attempt.lock, mode, site);
        leave_shim();
    }
    return attempt;
}

static inline struct attempt ask_for_rwlock(pthread_rwlock_t *rwlock, unsigned mode,
                                            struct site site) {
    struct attempt attempt = {0};
    if (is_watched(rwlock, site.caller) && enter_shim()) {
        attempt = (struct attempt){rwlock, rwlock_id(rwlock), 0};
        attempt.request = ask(attempt.lock, mode, site);
        leave_shim();
    }
    return attempt;
}

ALWAYS_INLINE int taken(struct attempt attempt, int result) {
    if (attempt.lock && (result == 0 || result == EOWNERDEAD) && enter_shim()) {
        struct hold *again = attempt.request ? NULL : hold_at(attempt.address);
        if (again)
            again->depth++;
        else
            hold(attempt.lock, attempt.address, attempt.request);
        leave_shim();
    }
    return result;
}

/* Before glibc 2.30, a program that probes for a function with a clock finds only ours. */
const struct timespec *on_wall_clock(clockid_t clock, const struct timespec *deadline,
                                     struct timespec *result) {
    enum {
        SECOND = 1000000000
    };
    struct timespec there, here;
    clock_gettime(clock, &there);
    clock_gettime(CLOCK_REALTIME, &here);
    long nanoseconds = SECOND + here.tv_nsec + deadline->tv_nsec - there.tv_nsec;
    result->tv_sec = here.tv_sec + (deadline->tv_sec - there.tv_sec) - 1 + nanoseconds / SECOND;
    result->tv_nsec = nanoseconds % SECOND;
    return result;
}

EXPORTED int pthread_mutex_lock(pthread_mutex_t *mutex) {
    struct attempt attempt = ask_for_mutex(mutex, 0, HERE);
    return taken(attempt, REAL(pthread_mutex_lock)(mutex));
}

EXPORTED int pthread_mutex_trylock(pthread_mutex_t *mutex) {
    struct attempt attempt = ask_for_mutex(mutex, NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_mutex_trylock)(mutex));
}

EXPORTED int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *deadline) {
    struct attempt attempt = ask_for_mutex(mutex, NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_mutex_timedlock)(mutex, deadline));
}

EXPORTED int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                     const struct timespec *deadline) {
    if (!REAL(pthread_mutex_clocklock))
        return pthread_mutex_timedlock(mutex,
                                       on_wall_clock(clock, deadline, &(struct timespec){0}));
    struct attempt attempt = ask_for_mutex(mutex, NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_mutex_clocklock)(mutex, clock, deadline));
}

EXPORTED int pthread_rwlock_rdlock(pthread_rwlock_t *rwlock) {
    struct attempt attempt = ask_for_rwlock(rwlock, TO_READ, HERE);
    return taken(attempt, REAL(pthread_rwlock_rdlock)(rwlock));
}

EXPORTED int pthread_rwlock_tryrdlock(pthread_rwlock_t *rwlock) {
    struct attempt attempt = ask_for_rwlock(rwlock, TO_READ | NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_rwlock_tryrdlock)(rwlock));
}

EXPORTED int pthread_rwlock_timedrdlock(pthread_rwlock_t *rwlock, const struct timespec *deadline) {
    struct attempt attempt = ask_for_rwlock(rwlock, TO_READ | NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_rwlock_timedrdlock)(rwlock, deadline));
}

EXPORTED int pthread_rwlock_clockrdlock(pthread_rwlock_t *rwlock, clockid_t clock,
                                        const struct timespec *deadline) {
    if (!REAL(pthread_rwlock_clockrdlock))
        return pthread_rwlock_timedrdlock(rwlock,
                                          on_wall_clock(clock, deadline, &(struct timespec){0}));
    struct attempt attempt = ask_for_rwlock(rwlock, TO_READ | NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_rwlock_clockrdlock)(rwlock, clock, deadline));
}

EXPORTED int pthread_rwlock_wrlock(pthread_rwlock_t *rwlock) {
    struct attempt attempt = ask_for_rwlock(rwlock, 0, HERE);
    return taken(attempt, REAL(pthread_rwlock_wrlock)(rwlock));
}

EXPORTED int pthread_rwlock_trywrlock(pthread_rwlock_t *rwlock) {
    struct attempt attempt = ask_for_rwlock(rwlock, NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_rwlock_trywrlock)(rwlock));
}

EXPORTED int pthread_rwlock_timedwrlock(pthread_rwlock_t *rwlock, const struct timespec *deadline) {
    struct attempt attempt = ask_for_rwlock(rwlock, NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_rwlock_timedwrlock)(rwlock, deadline));
}

EXPORTED int pthread_rwlock_clockwrlock(pthread_rwlock_t *rwlock, clockid_t clock,
                                        const struct timespec *deadline) {
    if (!REAL(pthread_rwlock_clockwrlock))
        return pthread_rwlock_timedwrlock(rwlock,
                                          on_wall_clock(clock, deadline, &(struct timespec){0}));
    struct attempt attempt = ask_for_rwlock(rwlock, NO_WAIT, HERE);
    return taken(attempt, REAL(pthread_rwlock_clockwrlock)(rwlock, clock, deadline));
}

/* The work comes before the real unlock, after which another thread may free the mutex. */
EXPORTED int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    if (gil_around(mutex)) {
        int result = REAL(pthread_mutex_unlock)(mutex);
        if (mutex == &gils[MAIN_GIL]->mutex)
            after_gil_mutex();
        return result;
    }
    if (is_watched(mutex, HERE.caller) && enter_shim()) {
        struct hold *held = hold_at(mutex);
        if (held && --held->depth == 0) {
            uint32_t id = held->lock;
            if (lock_record(id)->clock)
                leave_monitor(held);
            let_go(held);
            self.last_released = id;
        } else if (!held && mutex->__data.__owner && mutex->__data.__owner != self.tid &&
                   (mutex->__data.__kind & TYPE_MASK) == PTHREAD_MUTEX_NORMAL) {
            mark_as_baton(find_lock(mutex));
        }
        leave_shim();
    }
    return REAL(pthread_mutex_unlock)(mutex);
}

EXPORTED int pthread_rwlock_unlock(pthread_rwlock_t *rwlock) {
    if (enter_shim()) {
        struct hold *held = hold_at(rwlock);
        if (held)
            let_go(held);
        leave_shim();
    }
    return REAL(pthread_rwlock_unlock)(rwlock);
}

EXPORTED int pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes) {
    note_new_mutex(mutex);
    /* Without attributes it can be stamped, and the stamp shows that it is new. */
    if (attributes && self.state == WATCHED && enter_shim()) {
        retire_lock_at(mutex);
        leave_shim();
    }
    return REAL(pthread_mutex_init)(mutex, attributes);
}
