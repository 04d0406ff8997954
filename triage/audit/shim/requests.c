/* The locks that this thread holds, and the record of each one that it asks for under them. */

#include <string.h>

#include "python.h"

enum {
    LONGEST_UNLOCKED_WALK = 64
};

uint32_t *request_bucket(const struct request *request) {
    uint64_t hash = mix(request->site, request->parent) + request->lock;
    return &tables->request_buckets[hash % COUNT(tables->request_buckets)];
}

/* Only this thread adds its own requests, but a sweep may make a walk lose its way. That only
   costs a second record. */
static inline uint32_t find_request(const struct request *wanted) {
    uint32_t id = __atomic_load_n(request_bucket(wanted), __ATOMIC_ACQUIRE);
    for (unsigned step = 0; id && step < LONGEST_UNLOCKED_WALK; step++) {
        const struct request *known = &records->requests[id];
        if (known->site == wanted->site && known->lock == wanted->lock &&
            known->parent == wanted->parent && known->mode == wanted->mode &&
            known->gil == wanted->gil)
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
        wanted->next = *request_bucket(wanted);
        records->requests[id] = *wanted;
        __atomic_store_n(request_bucket(wanted), id, __ATOMIC_RELEASE);
    }
    leave_store();
    return id;
}

uint32_t new_root_request(uint32_t thread) {
    return add_request(&(struct request){.lock = thread, .mode = NO_WAIT});
}

static inline uint32_t note_occurrence(uint32_t id) {
    uint32_t *clocks = records->requests[id].clocks;
    uint32_t now = lock(self.lock)->clock;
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
    uint32_t id = find_request(wanted);
    return note_occurrence(id ? id : add_request(wanted));
}

/* The locks that were taken after this one are now held without it. */
static void remove_hold(uint32_t index) {
    self.open_onces -= self.open_onces && lock(self.held[index].lock)->kind == ONCE;
    for (self.held_count--; index < self.held_count; index++) {
        struct hold *moved = &self.held[index];
        *moved = self.held[index + 1];
        const struct request *earlier = &records->requests[moved->request];
        moved->request = record(&(struct request){
            .site = earlier->site,
            .lock = moved->lock,
            .parent = parent_at(index),
            .stack = earlier->stack,
            .mode = earlier->mode | NO_WAIT,
            .is_guessed = earlier->is_guessed,
        });
    }
}

static bool is_still_held(const struct hold *held) {
    const struct lock *known = lock(held->lock);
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

static inline struct request request_for(uint32_t id, unsigned mode, uint64_t site) {
    if (self.upsets_seen != upsets || self.open_onces)
        review_holds();
    if (self.loader_stack)
        follow_loader_lock();
    enum lock_kind kind = lock(id)->kind;
    /* Python's own waits give up the GIL. Py_Finalize never does, but no thread can have it then. */
    bool keeps_gil = self.gil && (is_native(kind) || (kind == THREAD && mode & KEEPS_GIL)) && py.Py_IsInitialized();
    return (struct request){
        .site = site,
        .lock = id,
        .parent = parent_at(mode & UNDER_NOTHING ? 0 : self.held_count),
        .mode = (mode & ~(KEEPS_GIL | UNDER_NOTHING)) | (self.collection ? IN_COLLECTION : 0),
        .gil = keeps_gil ? self.gil : 0,
    };
}

static bool can_be_recorded(const struct request *wanted) {
    if (self.held_count == MOST_HELD)
        note_gap(HELD_TOO_MANY);
    return wanted->lock && wanted->parent && self.held_count < MOST_HELD;
}

uint32_t ask(uint32_t id, unsigned mode, struct site site) {
    /* The same call is another matter once a signal handler could interrupt it. */
    site.key += caught_signals;
    struct request wanted = request_for(id, mode, site.key);
    uint32_t known = find_request(&wanted);
    if (!known && can_be_recorded(&wanted)) {
        bool is_guessed;
        wanted.stack = stack_for(site, &is_guessed);
        wanted.is_guessed = is_guessed;
        known = add_request(&wanted);
    }
    return note_occurrence(known);
}

uint32_t ask_with_stack(uint32_t id, unsigned mode, uint32_t stack) {
    struct request wanted = request_for(id, mode, stack);
    wanted.stack = stack;
    return can_be_recorded(&wanted) ? record(&wanted) : 0;
}

struct hold *hold(uint32_t id, const void *address, uint32_t request) {
    self.last_released = 0;
    if (self.held_count == MOST_HELD || !request)
        return NULL;
    struct hold *held = &self.held[self.held_count++];
    *held = (struct hold){.address = address, .lock = id, .request = request, .depth = 1};
    if (self.gil && is_native(lock(id)->kind))
        watch_for_python_code();
    return held;
}

void let_go(struct hold *held) {
    remove_hold(held - self.held);
    if (self.gil)
        stop_watching_for_python_code();
}

bool holds_native_lock(void) {
    for (uint32_t index = 0; index < self.held_count; index++)
        if (is_native(lock(self.held[index].lock)->kind))
            return true;
    return false;
}
