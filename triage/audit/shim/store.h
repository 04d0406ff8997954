/* Where records are kept, and how a lock's record is found. */
#pragma once

#include "common.h"
#include "records.h"

#pragma GCC visibility push(hidden)

/* store.c */

enum {
    MOST_MESSAGES = 8
};

struct message {
    uint32_t clock;
    uint32_t items;
};

/* What a lock needs if threads talk through it. */
struct channel {
    const void *last_signalled;  /* of a mutex: a condition */
    uint32_t round, round_clock; /* of a barrier */
    uint32_t count;
    struct message messages[MOST_MESSAGES]; /* of a queue, oldest first; the last stands for all
                                               further ones */
    void *(*routine)(void *), *argument;    /* of a thread that is about to start */
};

struct known_site {
    uint64_t key;
    uint32_t stack;
    uint32_t repeats; /* how many times in a row it had that stack */
};

struct pool {
    uint32_t free, live, reserved, sweep_at;
};

/* Indexes into the records, which only this process needs. */
struct tables {
    struct pool locks, requests, clocks, text;
    uint32_t test;
    uint32_t threads_by_place[CLOCK_WIDTH]; /* the latest to have each place in a clock */
    uint32_t lock_buckets[MOST_LOCKS / 4];
    uint32_t request_buckets[MOST_REQUESTS / 4];
    struct known_site sites[1 << 15];
    struct {
        uint64_t hash;
        uint32_t offset;
    } entries[1 << 18];
    uint8_t examples[1 << 18];
    uint8_t lock_marks[MOST_LOCKS], clock_marks[MOST_CLOCKS];
    struct channel channels[MOST_LOCKS];
};

extern struct records *records;
extern struct tables *tables;

bool reserve_store(const char *folder);
bool detach_store_after_fork(void);
void discard_store(void);
bool enter_store(void);
void leave_store(void);
void note_gap(enum gap gap);
void stop_recording(enum gap gap);
long quiet_syscall(long number, long first, long second, long third, long fourth, long fifth,
                   long sixth);
bool back_off(unsigned tries);

/* These need the store to be entered. A new record is zeroed, and is 0 if there is no room. */
uint32_t new_lock(void);
uint32_t new_request(void);
uint32_t new_clock(void);
uint32_t new_text(uint32_t size);
void free_lock(uint32_t id);
void free_request(uint32_t id);
void free_clock(uint32_t id);

/* text.c */

uint32_t known_entry(uint64_t hash);
void *new_entry(uint64_t hash, enum entry_type type, size_t size);
uint32_t string_entry(const char *text);
uint32_t module_entry(uintptr_t bias, const char *path);

static inline uint32_t offset_of_entry(const void *entry) {
    return entry ? (const char *)entry - records->text : 0;
}

/* sweep.c */

void sweep(void);

/* identity.c */

extern uint32_t upsets; /* goes up when a lock may no longer be held by the thread that took it */

uint32_t find_lock(const void *address);
uint32_t lock_at(const void *address, enum lock_kind kind);
uint32_t new_lock_at(const void *address, enum lock_kind kind, uint64_t *stamp);
void place_lock(uint32_t id, const void *address);
void retire_lock_at(const void *address);
void mark_as_baton(uint32_t id);
struct channel *channel_of(uint32_t id);

static inline struct lock *lock_record(uint32_t id) {
    return &records->locks[id];
}

static inline void flag_lock(uint32_t id, enum lock_flag flag) {
    if (!(lock_record(id)->flags & flag))
        __atomic_fetch_or(&lock_record(id)->flags, flag, __ATOMIC_RELAXED);
}

static inline bool is_stamp_of(uint64_t stamp, const void *address) {
    return stamp < records->header.locks_used &&
           lock_record(stamp)->address == (uintptr_t)address &&
           !(lock_record(stamp)->flags & IS_DEAD);
}

#pragma GCC visibility pop
