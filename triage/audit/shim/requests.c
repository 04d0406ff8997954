/* The locks that this thread holds, and the record of each one that it asks for under them. */

#include <string.h>

#include "python.h"

enum {
    LONGEST_UNLOCKED_WALK = 64
};

/* Only this thread adds its own requests, but a sweep may make a walk lose its way. That only
   costs a second record. */
ALWAYS_INLINE uint32_t find_request(uint64_t key, uint32_t lock, uint32_t parent) {
    uint32_t id = __atomic_load_n(request_bucket(key, lock, parent), __ATOMIC_ACQUIRE);
    for (unsigned step = 0; id && step < LONGEST_UNLOCKED_WALK; step++) {
        const struct request *known = &records->requests[id];
        if (known->key == key && known->lock == lock && known->parent == parent)
            return id;
        id = known->next;
    }
    return 0;
}

static uint32_t add_request(struct request *wanted) {
    wanted->test = current_test();
    if (!enter_store())
        return 0;
    uint32_t id = new_request();
    if (id) {
        uint32_t *bucket = request_bucket(wanted->key, wanted->lock, wanted->parent);
        records->requests[id] = *wanted;
        records->requests[id].next = *bucket;
        __atomic_store_n(bucket, id, __ATOMIC_RELEASE);
    }
    leave_store();
    return id;
}

uint32_t new_root_request(uint32_t thread) {
    return add_request(&(struct request){.lock = thread, .mode = NO_WAIT});
}

bool is_first_visit(uint32_t id) {
    if (!id || find_request(0, id, self.root))
        return false;
    return add_request(&(struct request){.lock = id, .parent = self.root, .mode = NO_WAIT});
}

static inline uint32_t note_occurrence(uint32_t id) {
    uint32_t *clocks = records->requests[id].clocks;
    uint32_t now = lock_record(self.lock)->clock;
    if (id && clocks[OCCURRENCES - 1] != now) {
        unsigned index = 0;
        while (index < OCCURRENCES - 1 && clocks[index])
            index++;
        clocks[index] = clocks[OCCURRENCES - 1] = now;
    }
    return id;
}

static inline uint32_t parent_at(uint32_t held_count) {
    return held_count ? self.held[held_count - 1].request : self.root;
}

static uint32_t record(struct request *wanted) {
    uint32_t id = find_request(wanted->key, wanted->lock, wanted->parent);
    return note_occurrence(id ? id : add_request(wanted));
}

/* The locks that were taken after this one are now held without it. */
SLOW_PATH static void remove_hold(uint32_t index) {
    if (self.open_onces && lock_record(self.held[index].lock)->kind == ONCE)
        self.open_onces--;
    for (self.held_count--; index < self.held_count; index++) {
        struct hold *moved = &self.held[index];
        *moved = self.held[index + 1];
        const struct request *earlier = &records->requests[moved->request];
        moved->request = record(&(struct request){
            .key = mix(earlier->stack, earlier->mode | NO_WAIT),
            .lock = moved->lock,
            .parent = parent_at(index),
            .stack = earlier->stack,
            .mode = earlier->mode | NO_WAIT,
            .is_guessed = earlier->is_guessed,
        });
    }
}

static bool is_still_held(const struct hold *held) {
    const struct lock *known = lock_record(held->lock);
    if (known->flags & (IS_DEAD | IS_BATON) || known->address != (uintptr_t)held->address)
        return false;
    return known->kind != ONCE || !has_once_ended(held->address);
}

/* Another thread may have released or freed a lock, or an exception may have left a once-flag. */
SLOW_PATH static void review_holds(void) {
    self.upsets_seen = upsets;
    for (uint32_t index = self.held_count; index--;)
        if (!is_still_held(&self.held[index]))
            remove_hold(index);
}

ALWAYS_INLINE uint32_t parent_for(unsigned mode) {
    if (self.upsets_seen != upsets || self.open_onces)
        review_holds();
    if (self.loader_stack | self.list_stack)
        follow_loader_locks();
    return parent_at(mode & UNDER_NOTHING ? 0 : self.held_count);
}

/* The same call is another matter with the GIL, in a collection, or once a signal has a handler.
   `site` is a hash, so a sum is enough to tell those apart. */
ALWAYS_INLINE uint64_t key_for(uint64_t site, unsigned mode) {
    return site + caught_signals +
           ((uint64_t)(mode | self.gil << 8 | !self.collection << 16) << 32);
}

static struct request described(uint64_t key, uint32_t id, uint32_t parent, unsigned mode) {
    /* Python's own waits give up the GIL. Py_Finalize never does, but no thread can have it then.
     */
    bool keeps_gil =
        self.gil && (mode & KEEPS_GIL || is_native(lock_record(id)->kind)) && py.Py_IsInitialized();
    return (struct request){
        .key = key,
        .lock = id,
        .parent = parent,
        .mode = (mode & ~(KEEPS_GIL | UNDER_NOTHING)) | (self.collection ? IN_COLLECTION : 0),
        .gil = keeps_gil ? self.gil : 0,
    };
}

static bool can_be_recorded(uint32_t id, uint32_t parent) {
    if (self.held_count == MOST_HELD)
        note_gap(HELD_TOO_MANY);
    return id && parent && self.held_count < MOST_HELD;
}

__attribute__((noinline)) static uint32_t ask_for_first_time(uint32_t id, uint32_t parent,
                                                             unsigned mode, struct site site) {
    if (!can_be_recorded(id, parent))
        return 0;
    struct request wanted = described(key_for(site.key, mode), id, parent, mode);
    bool is_guessed;
    wanted.stack = stack_for((struct site){site.caller, wanted.key}, &is_guessed);
    wanted.is_guessed = is_guessed;
    return add_request(&wanted);
}

uint32_t ask(uint32_t id, unsigned mode, struct site site) {
    uint32_t parent = parent_for(mode);
    uint32_t known = find_request(key_for(site.key, mode), id, parent);
    return note_occurrence(known ? known : ask_for_first_time(id, parent, mode, site));
}

uint32_t ask_with_stack(uint32_t id, unsigned mode, uint32_t stack) {
    uint32_t parent = parent_for(mode);
    struct request wanted = described(key_for(mix(STACK, stack), mode), id, parent, mode);
    wanted.stack = stack;
    return can_be_recorded(id, parent) ? record(&wanted) : 0;
}

struct hold *hold(uint32_t id, const void *address, uint32_t request) {
    self.last_released = 0;
    if (self.held_count == MOST_HELD || !request)
        return NULL;
    struct hold *held = &self.held[self.held_count++];
    *held = (struct hold){.address = address, .lock = id, .request = request, .depth = 1};
    if (self.gil && is_native(lock_record(id)->kind))
        watch_for_python_code();
    return held;
}

void let_go(struct hold *held) {
    if (held == &self.held[self.held_count - 1] && !self.open_onces)
        self.held_count--;
    else
        remove_hold(held - self.held);
    if (self.gil)
        stop_watching_for_python_code();
}

bool holds_native_lock(void) {
    for (uint32_t index = 0; index < self.held_count; index++)
        if (is_native(lock_record(self.held[index].lock)->kind))
            return true;
    return false;
}
