/* The library that `triage run --audit-locks` and `--audit-gil` preload. It records, and
   triage/audit looks for cycles afterwards. docs/audit.md describes the model.

   In the order to read them: records.h; mutexes.c, for a typical wrapper; identity.c and
   requests.c, which it calls; clocks.c, for what separates two orders; store.c and sweep.c, for
   memory; then gil.c and python_patch.c. Each other file wraps one more kind of call.

   Each wrapper makes the real call and returns its result. None calls malloc, since an allocator
   may be the caller, and none needs more of libc than musl has, since a child may run on that. */
#pragma once

#include <pthread.h>
#include <time.h>

#include "store.h"

#pragma GCC visibility push(hidden)

/* start.c */

extern bool audits_locks, audits_gil;
extern int process_id;

/* It has a page to itself, which the kernel clears in a child. */
extern union recording_page {
    volatile bool is_on;
    _Alignas(4096) char page[4096];
} recording;

void begin_in_child(void);

/* threads.c */

enum {
    MOST_HELD = 32
};

enum thread_state {
    NOT_SEEN,
    WATCHED,
    FORKING,
    IN_SHIM, /* calls that we make, or that a signal handler makes meanwhile, pass straight through
              */
};

struct hold {
    const void *address;
    uint32_t lock;
    uint32_t request;
    uint32_t depth; /* of a recursive lock */
    uint8_t role;   /* an `enum role` of python.h */
    bool has_signalled;
};

struct thread {
    volatile uint8_t state;
    uint8_t gil;   /* the number of the one that it holds */
    uint32_t lock; /* its own THREAD */
    uint32_t root; /* the request for that, which begins each of its chains */
    uint32_t held_count;
    uint32_t upsets_seen;
    uint32_t open_onces;
    uint32_t last_released;   /* a mutex, if it has taken none since */
    uint32_t loader_stack;    /* of its latest dlopen or dlclose */
    uint32_t list_stack;      /* of its latest dl_iterate_phdr */
    uint32_t collection;      /* the number of the garbage collection that it runs */
    const void *collected_in; /* the Python frame that this interrupted */
    uint32_t python_join;     /* the stack of the Thread.join that it is in, from 3.13 */
    uint8_t python_join_mode;
    uint8_t state_before_fork;
    int tid;
    const void *routine;
    struct hold held[MOST_HELD];
};

extern __thread struct thread self;

bool adopt_thread(void);
bool has_started_threads(void);
void forget_thread_after_fork(void);

/* Each wrapper does its work between these two, and only if the first returns true. */
static inline bool enter_shim_for(bool audit) {
    if (!audit || !recording.is_on || (self.state != WATCHED && !adopt_thread()))
        return false;
    self.state = IN_SHIM;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

static inline bool enter_shim(void) {
    return enter_shim_for(audits_locks);
}

static inline void leave_shim(void) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    self.state = WATCHED;
}

/* requests.c */

/* These go beside a request_mode, and are not recorded. */
enum {
    UNDER_NOTHING = 64, /* what the thread holds does not matter */
    KEEPS_GIL = 128,    /* of a join: native code makes it */
};

uint32_t ask(uint32_t lock, unsigned mode, struct site site);
uint32_t ask_with_stack(uint32_t lock, unsigned mode, uint32_t stack);
bool is_first_visit(uint32_t lock);
uint32_t new_root_request(uint32_t thread);
struct hold *hold(uint32_t lock, const void *address, uint32_t request);
void let_go(struct hold *hold);
bool holds_native_lock(void);

static inline uint32_t *request_bucket(uint64_t key, uint32_t lock, uint32_t parent) {
    uint32_t hash = (key >> 32) + parent * 0x9e3779b1 + lock;
    return &tables->request_buckets[hash % COUNT(tables->request_buckets)];
}

static inline struct hold *hold_at(const void *address) {
    for (uint32_t index = self.held_count; index--;)
        if (self.held[index].address == address)
            return &self.held[index];
    return NULL;
}

static inline bool is_native(enum lock_kind kind) {
    return kind < GIL;
}

/* clocks.c */

void start_clock(uint32_t thread, uint32_t from);
void tick(void);
void announce(uint32_t lock);
void hear(uint32_t clock_holder);
void post_message(uint32_t queue);
void fetch_message(uint32_t queue);
uint32_t arrive_at_barrier(uint32_t barrier);
void leave_barrier(uint32_t barrier, uint32_t round);

/* conditions.c */

void signal_through(struct hold *mutex, const void *condition);
void leave_monitor(const struct hold *mutex);

/* stacks.c */

extern struct range allocator, unwinder;

void prepare_unwinder(void);
void note_unwinders_lock(void);
uint32_t stack_at(const void *caller);
uint32_t stack_for(struct site site, bool *is_guessed);

/* symbols.c */

void *next_definition(const char *name);
void *first_definition(const char *name, size_t *size);

/* modules.c */

bool begin_reading_modules(void);
void end_reading_modules(void);
void exclude_readers_for_fork(void);
void admit_readers_in_parent(void);
bool admit_readers_in_child(void);
struct range code_around(const void *address);
void place_in_modules(void *const *addresses, struct frame *frames, unsigned count);
void note_modules(void);

/* mutexes.c */

const struct timespec *on_wall_clock(clockid_t clock, const struct timespec *deadline,
                                     struct timespec *result);

/* initialisers.c */

bool has_once_ended(const pthread_once_t *once);

/* loader.c */

extern pthread_mutex_t *list_lock;

void find_loader_locks(void);
void follow_loader_locks(void);
void look_for_loader_locks(const void *caller);

/* signals.c */

extern uint64_t caught_signals;

uint64_t blocked_signals(void);

/* test_name.c */

uint32_t current_test(void);
void inherit_test_name(void);

/* gil.c */

enum {
    MAIN_GIL = 1
};

struct gil_parts {
    pthread_cond_t dropped;
    pthread_mutex_t mutex;
    pthread_cond_t taken;
    pthread_mutex_t switch_mutex;
};

extern struct gil_parts *gils[];
extern unsigned gil_count;
extern struct range interpreter;

void note_new_mutex(const pthread_mutex_t *mutex);
void note_new_condition(pthread_cond_t *condition, const void *caller);
void follow_gil(unsigned number, const pthread_cond_t *signalled, struct site site);
void after_gil_mutex(void);

/* The number of the GIL that has this mutex or condition in it, or 0. */
static inline unsigned gil_around(const void *part) {
    for (unsigned number = 1; number <= gil_count; number++)
        if ((uintptr_t)part - (uintptr_t)gils[number] < sizeof(struct gil_parts))
            return number;
    return 0;
}

/* frame_hook.c */

void find_frame_hook(void);
void forget_frame_hook(void);
void watch_for_python_code(void);
void stop_watching_for_python_code(void);

/* blocking.c */

void note_blocking_call(enum blocking_kind kind, const void *caller);

#pragma GCC visibility pop
