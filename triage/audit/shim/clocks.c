/* What must happen before what. A start, a join, a barrier or a message carries a vector clock.

   Threads beyond the clock's width share places in it. That can only make two of them look ordered,
   so it may hide a hazard but cannot invent one. A clock is never changed once it is in use. */

#include <string.h>

#include "shim.h"

static uint32_t latest_epochs[CLOCK_WIDTH];

static uint32_t *epochs(uint32_t clock) {
    return records->clocks[clock].epochs;
}

static bool knows_all_of(uint32_t clock, uint32_t other) {
    unsigned later = 0;
    for (unsigned place = 0; place < CLOCK_WIDTH; place++)
        later |= epochs(other)[place] > epochs(clock)[place];
    return !later;
}

static uint32_t merged(uint32_t one, uint32_t other) {
    if (!other || one == other || (one && knows_all_of(one, other)))
        return one;
    if (!one || knows_all_of(other, one))
        return other;
    uint32_t id = new_clock();
    struct clock both = records->clocks[one];
    for (unsigned place = 0; place < CLOCK_WIDTH; place++)
        if (epochs(other)[place] > both.epochs[place])
            both.epochs[place] = epochs(other)[place];
    if (id)
        records->clocks[id] = both;
    return id;
}

/* Gives the thread a new epoch, after all that `from` knows of. The store must be entered. */
void start_clock(uint32_t thread, uint32_t from) {
    uint32_t id = new_clock();
    if (!id)
        return;
    unsigned place = lock_record(thread)->number;
    records->clocks[id] = from ? records->clocks[from] : (struct clock){0};
    epochs(id)[place] = ++latest_epochs[place];
    lock_record(thread)->clock = id;
}

/* What this thread does from now on is no part of what it has told. */
void tick(void) {
    start_clock(self.lock, lock_record(self.lock)->clock);
}

static void tell(uint32_t *clock) {
    *clock = merged(*clock, lock_record(self.lock)->clock);
    tick();
}

static void learn(uint32_t clock) {
    lock_record(self.lock)->clock = merged(lock_record(self.lock)->clock, clock);
}

void announce(uint32_t id) {
    if (id && enter_store()) {
        tell(&lock_record(id)->clock);
        leave_store();
    }
}

/* From a lock, all that was announced through it. From a thread, all that it has done. */
void hear(uint32_t id) {
    uint32_t clock = lock_record(id)->clock;
    if (clock && !knows_all_of(lock_record(self.lock)->clock, clock) && enter_store()) {
        learn(lock_record(id)->clock);
        leave_store();
    }
}

void post_message(uint32_t queue) {
    if (!queue || !enter_store())
        return;
    struct channel *channel = channel_of(queue);
    if (channel->count < MOST_MESSAGES)
        channel->messages[channel->count++] = (struct message){0};
    struct message *last = &channel->messages[channel->count - 1];
    last->items++;
    tell(&last->clock);
    leave_store();
}

/* A `get` comes after the `put` of its own item, and need not come after later ones. */
void fetch_message(uint32_t queue) {
    if (!queue || !enter_store())
        return;
    struct channel *channel = channel_of(queue);
    struct message *oldest = channel->messages;
    if (channel->count) {
        learn(oldest->clock);
        if (--oldest->items == 0)
            memmove(oldest, oldest + 1, --channel->count * sizeof *oldest);
    }
    leave_store();
}

uint32_t arrive_at_barrier(uint32_t barrier) {
    announce(barrier);
    return channel_of(barrier)->round;
}

/* The first to leave closes the round, since it may arrive again before the others have left. */
void leave_barrier(uint32_t barrier, uint32_t round) {
    if (!barrier || !enter_store())
        return;
    struct channel *channel = channel_of(barrier);
    if (channel->round == round) {
        channel->round++;
        channel->round_clock = lock_record(barrier)->clock;
    }
    learn(channel->round_clock);
    leave_store();
}
