/* Threads. Each holds a lock of its own for life, and a join asks for it. */

#include <sys/syscall.h>
#include <unistd.h>

#include "shim.h"

__thread struct thread self;

static uint32_t main_thread;
static unsigned places_tried;

bool has_started_threads(void) {
    return places_tried;
}

/* The main thread has the first place in a clock. The others share one only if all are taken. */
static unsigned next_place(void) {
    for (unsigned tries = 1;; tries++) {
        unsigned place = 1 + places_tried++ % (CLOCK_WIDTH - 1);
        const struct lock *last = lock_record(tables->threads_by_place[place]);
        bool is_taken = last->kind == THREAD && last->number == place && !(last->flags & IS_DEAD);
        if (!is_taken || tries == CLOCK_WIDTH)
            return place;
    }
}

/* The store must be entered. */
static uint32_t new_thread(bool is_main, uint32_t after) {
    uint32_t id = new_lock();
    if (id) {
        *lock_record(id) = (struct lock){
            .kind = THREAD,
            .flags = is_main ? IS_MAIN_THREAD : 0,
            .number = is_main ? 0 : next_place(),
        };
        tables->threads_by_place[lock_record(id)->number] = id;
        start_clock(id, lock_record(after)->clock);
    }
    return id;
}

/* A thread's record is found by its pthread_t, until libc gives that to another thread. */
static void place_thread(uint32_t id, pthread_t handle) {
    if (id && lock_record(id)->kind == THREAD && !lock_record(id)->address)
        place_lock(id, (const void *)handle);
}

/* Of a thread that we did not see start, it is safest to take it that main has just started it. */
SLOW_PATH bool adopt_thread(void) {
    if (self.state == FORKING && getpid() != process_id)
        begin_in_child();
    if (self.state != NOT_SEEN)
        return false;
    self.state = IN_SHIM;
    self.tid = quiet_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0);
    if (enter_store()) {
        bool is_main = self.tid == getpid();
        if (!self.lock)
            self.lock = new_thread(is_main, main_thread);
        if (is_main)
            main_thread = self.lock;
        place_thread(self.lock, pthread_self());
        leave_store();
        self.root = new_root_request(self.lock);
    }
    self.state = self.root ? WATCHED : NOT_SEEN;
    return self.root;
}

void forget_thread_after_fork(void) {
    self = (struct thread){.gil = self.gil};
    main_thread = places_tried = 0;
}

static void *run_thread(void *argument) {
    self.lock = (uintptr_t)argument;
    const struct channel *start = &tables->channels[self.lock];
    self.routine = start->routine;
    if (enter_shim())
        leave_shim();
    return start->routine(start->argument);
}

static uint32_t prepare_thread(void *(*routine)(void *), void *argument) {
    if (!enter_store())
        return 0;
    uint32_t id = new_thread(false, self.lock);
    tick();
    channel_of(id)->routine = routine;
    channel_of(id)->argument = argument;
    leave_store();
    return id;
}

EXPORTED int pthread_create(pthread_t *handle, const pthread_attr_t *attributes,
                            void *(*routine)(void *), void *argument) {
    uint32_t id = 0;
    if (enter_shim()) {
        id = prepare_thread(routine, argument);
        leave_shim();
    }
    if (!id)
        return REAL(pthread_create)(handle, attributes, routine, argument);
    int result = REAL(pthread_create)(handle, attributes, run_thread, (void *)(uintptr_t)id);
    if (result) {
        flag_lock(id, IS_DEAD);
    } else if (enter_shim()) {
        /* A join may come before the thread has run. If it has run, it may have freed `handle`. */
        if (enter_store()) {
            if (!lock_record(id)->address)
                place_thread(id, *handle);
            leave_store();
        }
        leave_shim();
    }
    return result;
}

static uint32_t before_join(pthread_t handle, unsigned mode, struct site site) {
    if (!enter_shim())
        return 0;
    uint32_t id = find_lock((const void *)handle);
    /* Python has given up the GIL by now, so it left its frames and its timeout for us. */
    if (self.python_join)
        ask_with_stack(id, self.python_join_mode, self.python_join);
    else if (!(mode & NO_WAIT))
        ask(id, KEEPS_GIL, site);
    leave_shim();
    return id;
}

static int after_join(uint32_t id, int result) {
    if (result == 0 && id && enter_shim()) {
        hear(id);
        leave_shim();
    }
    return result;
}

EXPORTED int pthread_join(pthread_t handle, void **value) {
    note_blocking_call(BLOCKS_IN_JOIN, HERE.caller);
    uint32_t id = before_join(handle, 0, HERE);
    return after_join(id, REAL(pthread_join)(handle, value));
}

EXPORTED int pthread_timedjoin_np(pthread_t handle, void **value, const struct timespec *deadline) {
    note_blocking_call(BLOCKS_IN_JOIN, HERE.caller);
    uint32_t id = before_join(handle, deadline ? NO_WAIT : 0, HERE);
    return after_join(id, REAL(pthread_timedjoin_np)(handle, value, deadline));
}

EXPORTED int pthread_tryjoin_np(pthread_t handle, void **value) {
    uint32_t id = before_join(handle, NO_WAIT, HERE);
    return after_join(id, REAL(pthread_tryjoin_np)(handle, value));
}
