/* Conditions, barriers and semaphores. They are not in the graph, but they order what threads do.
 */

#include <semaphore.h>
#include <time.h>

#include "shim.h"

/* From glibc 2.30. */
int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);

/* A consumer that finds its item ready never waits, so a signal is also heard by whoever has that
   mutex next. One that gives the same signal is a fellow producer, and has waited for nothing. */
void signal_through(struct hold *mutex, const void *condition) {
    struct channel *channel = channel_of(mutex->lock);
    if (channel->last_signalled != condition && !mutex->has_signalled)
        hear(mutex->lock);
    channel->last_signalled = condition;
    mutex->has_signalled = true;
    announce(mutex->lock);
}

/* It is heard on the way out, since what is asked for under that mutex did not wait for it. */
void leave_monitor(const struct hold *mutex) {
    if (!mutex->has_signalled)
        hear(mutex->lock);
}

static void note_signal(const pthread_cond_t *condition, struct site site) {
    unsigned gil = gil_around(condition);
    if (gil) {
        follow_gil(gil, condition, site);
    } else if (!is_within(allocator, site.caller) && !is_within(interpreter, site.caller) &&
               enter_shim()) {
        struct hold *innermost = self.held_count ? &self.held[self.held_count - 1] : NULL;
        if (innermost && lock_record(innermost->lock)->kind == MUTEX)
            signal_through(innermost, condition);
        else if (lock_record(self.last_released)->kind == MUTEX)
            announce(self.last_released);
        announce(find_lock(condition));
        leave_shim();
    }
}

EXPORTED int pthread_cond_signal(pthread_cond_t *condition) {
    note_signal(condition, HERE);
    return REAL(pthread_cond_signal)(condition);
}

EXPORTED int pthread_cond_broadcast(pthread_cond_t *condition) {
    note_signal(condition, HERE);
    return REAL(pthread_cond_broadcast)(condition);
}

/* What a wait gives up, and has to take again. */
struct wait {
    struct hold mutex;
    uint32_t condition;
};

static struct wait before_wait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                               const void *caller) {
    struct wait wait = {0};
    if (gil_around(condition))
        return wait;
    note_blocking_call(BLOCKS_IN_CONDITION, caller);
    if (enter_shim()) {
        struct hold *held = hold_at(mutex);
        if (held) {
            wait = (struct wait){*held, lock_at(condition, CHANNEL)};
            let_go(held);
        }
        leave_shim();
    }
    return wait;
}

static int after_wait(struct wait wait, struct site site, int result) {
    if (wait.mutex.lock && enter_shim()) {
        struct hold *held =
            hold(wait.mutex.lock, wait.mutex.address, ask(wait.mutex.lock, 0, site));
        if (held)
            held->depth = wait.mutex.depth;
        if (result == 0)
            hear(wait.condition);
        leave_shim();
    }
    return result;
}

EXPORTED int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    struct wait wait = before_wait(condition, mutex, HERE.caller);
    return after_wait(wait, HERE, REAL(pthread_cond_wait)(condition, mutex));
}

EXPORTED int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                    const struct timespec *deadline) {
    struct wait wait = before_wait(condition, mutex, HERE.caller);
    return after_wait(wait, HERE, REAL(pthread_cond_timedwait)(condition, mutex, deadline));
}

EXPORTED int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                    clockid_t clock, const struct timespec *deadline) {
    if (!REAL(pthread_cond_clockwait))
        return pthread_cond_timedwait(condition, mutex,
                                      on_wall_clock(clock, deadline, &(struct timespec){0}));
    struct wait wait = before_wait(condition, mutex, HERE.caller);
    return after_wait(wait, HERE, REAL(pthread_cond_clockwait)(condition, mutex, clock, deadline));
}

static void retire_channel(const void *address) {
    if (self.state == WATCHED && enter_shim()) {
        retire_lock_at(address);
        leave_shim();
    }
}

EXPORTED int pthread_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes) {
    note_new_condition(condition, HERE.caller);
    return REAL(pthread_cond_init)(condition, attributes);
}

EXPORTED int pthread_cond_destroy(pthread_cond_t *condition) {
    retire_channel(condition);
    return REAL(pthread_cond_destroy)(condition);
}

EXPORTED int pthread_barrier_wait(pthread_barrier_t *barrier) {
    uint32_t id = 0, round = 0;
    if (enter_shim()) {
        id = lock_at(barrier, CHANNEL);
        round = arrive_at_barrier(id);
        leave_shim();
    }
    int result = REAL(pthread_barrier_wait)(barrier);
    if (id && enter_shim()) {
        leave_barrier(id, round);
        leave_shim();
    }
    return result;
}

/* Up to 3.12 Python's own locks are semaphores, and python_locks.c knows them better. */
static bool enter_shim_at_semaphore(const void *caller) {
    return !is_within(interpreter, caller) && enter_shim();
}

EXPORTED int sem_post(sem_t *semaphore) {
    if (enter_shim_at_semaphore(HERE.caller)) {
        announce(lock_at(semaphore, CHANNEL));
        leave_shim();
    }
    return REAL(sem_post)(semaphore);
}

static int after_semaphore(sem_t *semaphore, const void *caller, int result) {
    if (result == 0 && enter_shim_at_semaphore(caller)) {
        hear(find_lock(semaphore));
        leave_shim();
    }
    return result;
}

EXPORTED int sem_wait(sem_t *semaphore) {
    return after_semaphore(semaphore, HERE.caller, REAL(sem_wait)(semaphore));
}

EXPORTED int sem_trywait(sem_t *semaphore) {
    return after_semaphore(semaphore, HERE.caller, REAL(sem_trywait)(semaphore));
}

EXPORTED int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    return after_semaphore(semaphore, HERE.caller, REAL(sem_timedwait)(semaphore, deadline));
}

EXPORTED int sem_destroy(sem_t *semaphore) {
    if (!is_within(interpreter, HERE.caller))
        retire_channel(semaphore);
    return REAL(sem_destroy)(semaphore);
}
