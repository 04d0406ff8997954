/* Python's Lock and RLock, and the joins, futures and messages that are built on them. */

#include "python.h"

/* What a wrapper keeps while the real call is made. */
struct attempt {
    uint32_t lock, request;
    enum role role;
};

/* A future is known by the lock of its condition. */
static const void *future_of(const object *condition_lock) {
    return (const char *)condition_lock + 1;
}

static bool equals(object *number, double value) {
    if (number->type != py.int_type && number->type != py.float_type)
        return false;
    double given = py.PyFloat_AsDouble(number);
    py.PyErr_Clear();
    return given == value;
}

static unsigned mode_of(const struct call *call, enum lock_call how) {
    if (how != BY_NAME)
        return 0;
    object *blocking = argument_of(arguments_of(call), 0, "blocking");
    object *timeout = argument_of(arguments_of(call), 1, "timeout");
    bool blocks = !blocking || blocking == py.true_ || equals(blocking, 1);
    return blocks && (!timeout || equals(timeout, -1)) ? 0 : NO_WAIT;
}

static void drop_futures(void) {
    for (uint32_t index = self.held_count; index--;)
        if (lock_record(self.held[index].lock)->kind == FUTURE)
            let_go(&self.held[index]);
}

static void follow_future(const object *condition_lock, struct python_site at) {
    const void *future = future_of(condition_lock);
    if (at.role == BEGINS_FUTURE) {
        drop_futures(); /* one that was cancelled never ends */
        uint32_t id = lock_at(future, FUTURE);
        hold(id, future, ask_with_stack(id, NO_WAIT, 0));
    } else if (at.role == ENDS_FUTURE && hold_at(future)) {
        let_go(hold_at(future));
    } else if (at.role == AWAITS_FUTURE && self.held_count) {
        ask(lock_at(future, FUTURE), 0, at.site);
    }
}

static void become_sentinel(uint32_t id) {
    mark_as_baton(id);
    /* The main thread releases its own before it joins the others, so it counts as no thread's. */
    if (!(lock_record(self.lock)->flags & IS_MAIN_THREAD)) {
        lock_record(id)->thread = self.lock;
        flag_lock(id, IS_SENTINEL);
    }
}

static struct attempt before_acquire(const struct call *call, enum lock_kind kind,
                                     enum lock_call how) {
    uint32_t id = lock_at(call->self, kind);
    if ((lock_record(id)->flags & (IS_BATON | IS_SENTINEL)) == IS_BATON)
        return (struct attempt){id, 0, PLAIN};
    struct python_site at = python_site_at(__builtin_frame_address(0));
    struct attempt attempt = {id, 0, at.role};
    struct hold *held = hold_at(call->self);
    unsigned mode = mode_of(call, how);
    if (how == BY_WITH)
        follow_future(call->self, at);

    if (lock_record(id)->flags & IS_SENTINEL) {
        if (!(mode & NO_WAIT))
            ask(lock_record(id)->thread, 0, at.site);
    } else if (at.role == SENTINEL && how == BY_NAME) {
        become_sentinel(id);
    } else if (at.role == NOTIFIES) {
        if (held && held->role == PLAIN)
            signal_through(held, NULL);
    } else if (at.role == WAITER || (held && kind == PYTHON_LOCK && !(mode & NO_WAIT))) {
        flag_lock(id, IS_BATON); /* it waits for another thread to release it */
        if (held)
            let_go(held);
    } else if (!held) {
        attempt.request = ask(id, mode, at.site);
        if (self.collection && !lock_record(id)->collection)
            lock_record(id)->collection = self.collection;
    }
    return attempt;
}

static void after_acquire(const object *taken, struct attempt attempt, enum lock_call how) {
    const struct lock *known = lock_record(attempt.lock);
    struct hold *held = hold_at(taken);
    if (known->flags & IS_BATON) {
        hear(known->flags & IS_SENTINEL ? known->thread : attempt.lock);
    } else if (held) {
        held->depth++;
    } else if ((held = hold(attempt.lock, taken, attempt.request))) {
        held->role = attempt.role;
        if ((how == BY_WITH && attempt.role == MEETS) || attempt.role == WAITS_TO_MEET)
            hear(attempt.lock);
        if (how == BY_WITH &&
            (attempt.role == MEETS || attempt.role == ANNOUNCES || attempt.role == ENDS_FUTURE))
            announce(attempt.lock);
    }
}

object *acquire_python_lock(const struct call *call, enum lock_kind kind, enum lock_call how) {
    if (!watch_deaths(call->self) || !enter_shim())
        return call_original(call);
    struct attempt attempt = before_acquire(call, kind, how);
    leave_shim();
    object *result = call_original(call);
    if ((result == py.true_ || result == py.none) && attempt.lock && enter_shim()) {
        after_acquire(call->self, attempt, how);
        leave_shim();
    }
    return result;
}

static void finish_role(const struct hold *held, bool has_succeeded) {
    if (held->role == PLAIN && lock_record(held->lock)->clock)
        leave_monitor(held);
    else if (held->role == HEARS || held->role == AWAITS_FUTURE)
        hear(held->lock);
    else if (held->role == POSTS && has_succeeded)
        post_message(held->lock);
    else if (held->role == FETCHES && has_succeeded)
        fetch_message(held->lock);
}

/* This thread has the GIL throughout, so no waiter runs before the work here is done. */
object *release_python_lock(const struct call *call, enum lock_kind kind, enum lock_call how) {
    object *result = call_original(call);
    if (!result || !watch_deaths(call->self) || !enter_shim())
        return result;
    struct hold *held = hold_at(call->self);
    if (kind == PYTHON_LOCK && (!held || lock_record(held->lock)->flags & IS_BATON)) {
        uint32_t id = lock_at(call->self, kind);
        mark_as_baton(id);
        announce(id);
    }
    if (held && (how == BY_CONDITION || --held->depth == 0)) {
        finish_role(held,
                    how == BY_WITH && argument_of(arguments_of(call), 0, "exc_type") == py.none);
        let_go(held);
    }
    leave_shim();
    return result;
}

/* RLock._is_owned, which Condition.notify calls. */
object *check_python_lock(const struct call *call) {
    if (enter_shim()) {
        struct hold *held = hold_at(call->self);
        if (held && held->role == PLAIN && python_site_at(NULL).role == NOTIFIES)
            signal_through(held, NULL);
        leave_shim();
    }
    return call_original(call);
}

void note_python_death(object *dying) {
    if (!enter_shim())
        return;
    uint32_t id = find_lock(dying);
    if (id) {
        bool is_plain =
            lock_record(id)->kind == PYTHON_LOCK && !(lock_record(id)->flags & IS_SENTINEL);
        if (is_plain && self.collection && lock_record(id)->collection == self.collection)
            flag_lock(id, DIED_WITH_FINALISER);
        if (lock_record(id)->kind == PYTHON_RLOCK)
            retire_lock_at(future_of(dying));
        retire_lock_at(dying);
    }
    leave_shim();
}
