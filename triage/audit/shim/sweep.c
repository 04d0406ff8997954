/* Reclaims the records of dead locks and of threads that have ended.

   A dead lock under which nothing was ever asked for is on no cycle, so it goes with no loss. The
   other dead ones stay until there are many, and then only examples of each order do. */

#include <string.h>

#include "shim.h"

enum {
    THIN_AT = 1 << 15, /* requests that involve dead locks */
    MOST_EXAMPLES = 8,
};

enum mark {
    MAY_BE_ON_CYCLE = 1,
    IS_AWAITED = 2, /* a thread that has ended, but that Python may still join */
    HAS_EXAMPLE = 4,
    IS_REFERRED_TO = 8,
};

static struct request *request(uint32_t id) {
    return &records->requests[id];
}

static bool is_gone(uint32_t id) {
    return lock_record(id)->flags & IS_DEAD && !(tables->lock_marks[id] & IS_AWAITED);
}

static bool is_useless(const struct request *asked) {
    return is_gone(asked->lock) && !(tables->lock_marks[asked->lock] & MAY_BE_ON_CYCLE);
}

static bool involves_dead_lock(const struct request *asked) {
    for (; asked != request(0); asked = request(asked->parent))
        if (is_gone(asked->lock))
            return true;
    return false;
}

static bool could_interrupt(const struct request *asked) {
    const struct stack_entry *stack = (const void *)&records->text[asked->stack];
    return asked->mode & IN_COLLECTION || (asked->stack && stack->flags & IN_HANDLER);
}

#define FOR_EACH_REQUEST(each)                                                                     \
    for (struct request *each = request(1); each < request(records->header.requests_used); each++) \
        if (each->lock)

static void mark_locks(void) {
    memset(tables->lock_marks, 0, records->header.locks_used);
    for (uint32_t id = 1; id < records->header.locks_used; id++)
        if ((lock_record(id)->flags & (IS_SENTINEL | IS_DEAD)) == IS_SENTINEL)
            tables->lock_marks[lock_record(id)->thread] |= IS_AWAITED;
    FOR_EACH_REQUEST(each) {
        tables->lock_marks[request(each->parent)->lock] |= MAY_BE_ON_CYCLE;
        if (could_interrupt(each))
            tables->lock_marks[each->lock] |= MAY_BE_ON_CYCLE;
    }
}

static bool could_be_thinned(const struct request *asked) {
    return !asked->is_example && !is_useless(asked) && involves_dead_lock(asked);
}

static bool has_many_to_thin(void) {
    uint32_t count = 0;
    FOR_EACH_REQUEST(each) {
        count += could_be_thinned(each);
    }
    return count > THIN_AT;
}

static void keep_as_example(struct request *asked) {
    for (; asked != request(0); asked = request(asked->parent))
        asked->is_example = true;
}

static void mark_if_dead_lock(uint32_t id) {
    if (is_gone(id) && lock_record(id)->kind != THREAD)
        tables->lock_marks[id] |= HAS_EXAMPLE;
}

/* An order is known by two stacks: the one that took a lock, and the one that asked under it. */
static void choose_examples(void) {
    FOR_EACH_REQUEST(each) {
        const struct request *parent = request(each->parent);
        uint64_t order = mix(mix(each->stack, parent->stack), each->gil);
        uint8_t *examples = &tables->examples[order % COUNT(tables->examples)];
        if (each->parent && *examples < MOST_EXAMPLES && could_be_thinned(each)) {
            ++*examples;
            keep_as_example(each);
            mark_if_dead_lock(each->lock);
            mark_if_dead_lock(parent->lock);
        }
    }
    /* The other half of a cycle may be a common order, on the same lock. */
    FOR_EACH_REQUEST(each) {
        uint8_t marks =
            tables->lock_marks[each->lock] | tables->lock_marks[request(each->parent)->lock];
        if (marks & HAS_EXAMPLE && !is_useless(each))
            keep_as_example(each);
    }
}

static void unlink_request(uint32_t id) {
    uint32_t *link = request_bucket(request(id)->key, request(id)->lock, request(id)->parent);
    while (*link && *link != id)
        link = &request(*link)->next;
    if (*link)
        *link = request(id)->next;
}

/* A request is judged by its parents, so none is freed until all are judged. */
static void free_requests(bool thins) {
    uint32_t doomed = 0;
    FOR_EACH_REQUEST(each) {
        uint32_t id = each - request(0);
        if (is_useless(each) || (thins && could_be_thinned(each))) {
            unlink_request(id);
            each->next = doomed;
            doomed = id;
        } else {
            tables->lock_marks[each->lock] |= IS_REFERRED_TO;
            for (unsigned index = 0; index < OCCURRENCES; index++)
                tables->clock_marks[each->clocks[index]] = true;
        }
    }
    while (doomed) {
        uint32_t next = request(doomed)->next;
        free_request(doomed);
        doomed = next;
    }
}

static void mark_clocks_of(uint32_t id) {
    tables->clock_marks[lock_record(id)->clock] = true;
    if (!lock_record(id)->has_channel)
        return;
    const struct channel *channel = &tables->channels[id];
    tables->clock_marks[channel->round_clock] = true;
    for (unsigned index = 0; index < channel->count; index++)
        tables->clock_marks[channel->messages[index].clock] = true;
}

static void free_locks(void) {
    for (uint32_t id = records->header.locks_used; --id;) {
        if (is_gone(id) && !(tables->lock_marks[id] & IS_REFERRED_TO))
            free_lock(id);
        else
            mark_clocks_of(id);
    }
}

static void free_clocks(void) {
    tables->clocks.free = tables->clocks.live = 0;
    for (uint32_t id = records->header.clocks_used; --id;) {
        if (tables->clock_marks[id])
            tables->clocks.live++;
        else
            free_clock(id);
    }
}

void sweep(void) {
    mark_locks();
    bool thins = tables->requests.live > THIN_AT && has_many_to_thin();
    if (thins) {
        note_gap(WAS_THINNED);
        choose_examples();
    }
    memset(tables->clock_marks, 0, records->header.clocks_used);
    free_requests(thins);
    free_locks();
    free_clocks();
    __atomic_fetch_add(&upsets, 1, __ATOMIC_RELAXED);
}
