/* What one process leaves for triage/audit/records.py, which repeats this layout.

   The records are a file that is mapped shared, so `_exit` or a kill loses nothing. They refer to
   each other by index, and index 0 means none. */
#pragma once

#include <stdint.h>

enum {
    MOST_LOCKS = 1 << 18,
    MOST_REQUESTS = 1 << 20,
    MOST_CLOCKS = 1 << 18,
    TEXT_SIZE = 32 << 20,
    CLOCK_WIDTH = 64,
    OCCURRENCES = 5,
    MOST_FRAMES = 48, /* of each language */
};

/* Those before GIL are native. */
enum lock_kind {
    UNUSED,
    MUTEX,
    RWLOCK,
    GUARD,
    ONCE,
    LOADER,
    LIBRARY_LIST, /* the loader's second lock, which dl_iterate_phdr holds */
    GIL,
    PYTHON_LOCK,
    PYTHON_RLOCK,
    THREAD,  /* a thread holds this for life, and a join asks for it */
    FUTURE,  /* its worker holds this until it is done, and `result()` asks for it */
    CHANNEL, /* a condition, a barrier, a semaphore or a queue; nobody holds it */
};

enum lock_flag {
    IS_DEAD = 1,
    IS_BATON = 2, /* one thread takes it and another releases it, so it is a signal */
    IS_RECURSIVE = 4,
    PREFERS_WRITERS = 8,
    IS_MAIN_THREAD = 16,
    DIED_WITH_FINALISER = 32, /* it was garbage itself when a finaliser took it */
    IS_INITIALISED = 64,      /* of a guard or a once-flag */
    IS_SENTINEL = 128,        /* up to Python 3.12, a join is an acquire of such a lock */
};

struct lock {
    uint64_t address;
    uint32_t next; /* in its bucket, or among the free ones */
    uint8_t kind;
    uint8_t flags;
    uint8_t number; /* of a thread: its place in every clock. Of a GIL: which one it is */
    uint8_t has_channel;
    uint32_t clock; /* of a thread: its own. Otherwise what was announced through it */
    union {
        uint32_t thread;     /* of a sentinel */
        uint32_t collection; /* of another Python lock: the first that took it */
    };
};

enum request_mode {
    TO_READ = 1,
    NO_WAIT = 2,       /* a try, a wait with a timeout, or a lock that it had already */
    IMPLIED = 4,       /* of the GIL: Python code ran, and any bytecode may give it up */
    IN_COLLECTION = 8, /* the garbage collector was running on this thread */
};

/* The one event: a thread asks for a lock while it holds others. */
struct request {
    uint64_t key; /* a hash of its site and its mode */
    uint32_t next;
    uint32_t lock;
    uint32_t parent; /* took the last lock that the thread holds; the chain ends at its THREAD */
    uint32_t stack;
    uint32_t test; /* a text, as pytest names it */
    uint8_t mode;
    uint8_t gil;                  /* the number of the one that it holds */
    uint8_t is_guessed;           /* `stack` is that of an earlier call from this site */
    uint8_t is_example;           /* sweeps keep it */
    uint32_t clocks[OCCURRENCES]; /* the first few at which it was made, and the latest */
};

/* A vector clock: how much of each thread's past is known to have happened. */
struct clock {
    uint32_t epochs[CLOCK_WIDTH];
};

/* The text area is a run of entries, which others refer to by offset. */
enum entry_type {
    STRING = 1,
    MODULE,
    STACK,
    BLOCKING_CALL,
};

struct entry {
    uint32_t type;
    uint32_t size; /* with this header, and padded to a multiple of 8 */
};

struct module_entry {
    struct entry entry;
    uint64_t bias;
    char path[];
};

struct frame {
    uint32_t file;     /* a MODULE, or a Python file's STRING */
    uint32_t function; /* a STRING, in a Python frame only */
    uint64_t place;    /* a return address as the module was linked, or a line */
};

enum stack_flag {
    IN_HANDLER = 1, /* it ends at a signal handler */
    COLLECTOR_OFF = 2,
};

struct stack_entry {
    struct entry entry;
    uint64_t signals; /* in a handler: those it may be for. Else those that could interrupt it */
    uint32_t flags;
    uint32_t count;
    struct frame frames[]; /* the native ones and then Python's, each innermost first */
};

enum blocking_kind {
    BLOCKS_IN_JOIN,
    BLOCKS_IN_CONDITION,
    BLOCKS_IN_FUTURE,
};

struct blocking_entry {
    struct entry entry;
    uint32_t kind;
    uint32_t stack;
    uint64_t hits;
};

/* What was not watched. */
enum gap {
    RAN_OUT_OF_ROOM = 1,
    WAS_THINNED = 2,
    WAS_HELD_UP = 4,
    FREE_THREADED = 8,
    OLD_PYTHON = 16,
    HELD_TOO_MANY = 32,
    NO_UNWINDER = 64,
};

struct header {
    uint32_t pid;
    uint32_t gaps;
    uint32_t locks_used, requests_used, clocks_used, text_used;
};

struct records {
    struct header header;
    _Alignas(1 << 16) struct lock locks[MOST_LOCKS];
    struct request requests[MOST_REQUESTS];
    struct clock clocks[MOST_CLOCKS];
    char text[TEXT_SIZE];
};
