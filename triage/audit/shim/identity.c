/* Which lock is at an address. A new lock at an old address is a new node of the graph. */

#include "shim.h"

enum {
    LONGEST_UNLOCKED_WALK = 64
};

uint32_t upsets;

static uint32_t *bucket_of(const void *address) {
    /* Neighbours in memory stay neighbours here, which is kinder to the cache than a hash. */
    uintptr_t number = (uintptr_t)address;
    return &tables->lock_buckets[((number >> 4) ^ (number >> 20)) % COUNT(tables->lock_buckets)];
}

/* Returns the link that leads to the lock at this address, or the one that ends its bucket. */
static uint32_t *link_to(const void *address) {
    uint32_t *link = bucket_of(address);
    while (*link && lock_record(*link)->address != (uintptr_t)address)
        link = &lock_record(*link)->next;
    return link;
}

/* It may lose its way if another thread changes the bucket, and then finds nothing. */
static uint32_t find_quickly(const void *address) {
    uint32_t id = __atomic_load_n(bucket_of(address), __ATOMIC_ACQUIRE);
    for (unsigned step = 0; id && step < LONGEST_UNLOCKED_WALK; step++, id = lock_record(id)->next)
        if (is_stamp_of(id, address))
            return id;
    return 0;
}

uint32_t find_lock(const void *address) {
    uint32_t id = find_quickly(address);
    if (!id && *bucket_of(address) && enter_store()) {
        id = *link_to(address);
        leave_store();
    }
    return id;
}

static void retire(const void *address) {
    uint32_t *link = link_to(address);
    uint32_t id = *link;
    if (id) {
        *link = lock_record(id)->next;
        flag_lock(id, IS_DEAD);
    }
}

void retire_lock_at(const void *address) {
    struct hold *held = hold_at(address);
    if (held)
        let_go(held);
    if (*bucket_of(address) && enter_store()) {
        retire(address);
        leave_store();
    }
}

/* The store must be entered. */
void place_lock(uint32_t id, const void *address) {
    retire(address);
    lock_record(id)->address = (uintptr_t)address;
    lock_record(id)->next = *bucket_of(address);
    __atomic_store_n(bucket_of(address), id, __ATOMIC_RELEASE);
}

static uint32_t replacement_at(const void *address, enum lock_kind kind) {
    uint32_t id = new_lock();
    if (id) {
        lock_record(id)->kind = kind;
        place_lock(id, address);
    }
    return id;
}

/* `stamp` is a word of the lock that libc does not use, and that every way of making a new lock
   clears. std::mutex calls neither init nor destroy, so nothing else shows that it is new. */
uint32_t new_lock_at(const void *address, enum lock_kind kind, uint64_t *stamp) {
    if (!enter_store())
        return 0;
    if (!is_stamp_of(*stamp, address))
        *stamp = replacement_at(address, kind);
    uint32_t id = *stamp;
    leave_store();
    return id;
}

/* For a lock that cannot be stamped. Whoever sees it end calls retire_lock_at. */
uint32_t lock_at(const void *address, enum lock_kind kind) {
    uint32_t id = find_quickly(address);
    if (id && lock_record(id)->kind == kind)
        return id;
    if (!enter_store())
        return 0;
    id = *link_to(address);
    if (!id || lock_record(id)->kind != kind)
        id = replacement_at(address, kind);
    leave_store();
    return id;
}

void mark_as_baton(uint32_t id) {
    if (id && !(lock_record(id)->flags & IS_BATON)) {
        flag_lock(id, IS_BATON);
        __atomic_fetch_add(&upsets, 1, __ATOMIC_RELAXED);
    }
}

struct channel *channel_of(uint32_t id) {
    lock_record(id)->has_channel = true;
    return &tables->channels[id];
}
