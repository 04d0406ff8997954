/* Where Python takes a lock, and what for. Events, queues and futures are written in Python on top
   of locks, so the function that takes one shows what it means, with no change to their classes. */

#include <string.h>

#include "python.h"

enum {
    MOST_DEPTH = 8 /* of the standard library's frames between a lock and its user */
};

static const char threading[] = "/threading.py", queue[] = "/queue.py",
                  futures[] = "/concurrent/futures/_base.py";

static const struct meaning {
    const char *file, *function;
    const char *of_class_with; /* an attribute that tells apart methods of one name */
    enum role role;
    enum role with_timeout;
} meanings[] = {
    {threading, "wait", "_waiters", WAITER, WAITER},
    {threading, "_set_tstate_lock", NULL, SENTINEL, SENTINEL},
    {threading, "_reset_internal_locks", NULL, SENTINEL, SENTINEL},
    {threading, "notify", NULL, NOTIFIES, NOTIFIES},
    {threading, "set", NULL, ANNOUNCES, ANNOUNCES},
    {threading, "wait", "_flag", HEARS, HEARS},
    {threading, "release", NULL, ANNOUNCES, ANNOUNCES},
    {threading, "acquire", NULL, HEARS, PEEKS},
    {threading, "wait", "_parties", MEETS, MEETS},
    {threading, "_enter", NULL, WAITS_TO_MEET, WAITS_TO_MEET},
    {queue, "put", NULL, POSTS, POSTS},
    {queue, "get", NULL, FETCHES, FETCHES},
    {queue, "task_done", NULL, ANNOUNCES, ANNOUNCES},
    {queue, "join", NULL, HEARS, HEARS},
    {futures, "set_running_or_notify_cancel", NULL, BEGINS_FUTURE, BEGINS_FUTURE},
    {futures, "set_result", NULL, ENDS_FUTURE, ENDS_FUTURE},
    {futures, "set_exception", NULL, ENDS_FUTURE, ENDS_FUTURE},
    {futures, "result", NULL, AWAITS_FUTURE, HEARS},
    {futures, "exception", NULL, AWAITS_FUTURE, HEARS},
};

/* What is known of a run of frames, by their code and positions from the innermost outwards. */
static struct known_frames {
    uint64_t key;
    uint8_t role;
    bool needs_caller;
} known_frames[1 << 14];

static bool is_in_file(const char *path, const char *ending) {
    size_t length = path ? strlen(path) : 0, wanted = strlen(ending);
    return length >= wanted && !strcmp(path + length - wanted, ending);
}

static object *local_of(object *frame, const char *name) {
    object *locals = py.PyFrame_GetVarString ? NULL : attribute_of(frame, "f_locals");
    object *value = py.PyFrame_GetVarString ? py.PyFrame_GetVarString(frame, name) : NULL;
    if (locals) {
        value = py.PyMapping_GetItemString(locals, name);
        py.PyDict_Clear(locals); /* it is a copy, which would keep every local alive */
        py.Py_DecRef(locals);
    }
    py.PyErr_Clear();
    return value;
}

static bool is_method_of_class_with(object *frame, const char *attribute) {
    object *instance = local_of(frame, "self"), *found = attribute_of(instance, attribute);
    py.Py_DecRef(found);
    py.Py_DecRef(instance);
    return found;
}

static bool has_timeout(object *frame) {
    object *timeout = local_of(frame, "timeout");
    py.Py_DecRef(timeout);
    return timeout && timeout != py.none;
}

static enum role role_of(object *frame, const char *file, const char *function, unsigned depth) {
    for (const struct meaning *each = meanings; each < meanings + COUNT(meanings); each++) {
        /* Further out, Condition.wait is taking its own lock again. */
        bool is_in_reach = each->role != WAITER || depth == 0;
        if (is_in_reach && is_in_file(file, each->file) && function &&
            !strcmp(function, each->function) &&
            (!each->of_class_with || is_method_of_class_with(frame, each->of_class_with)))
            return each->role != each->with_timeout && has_timeout(frame) ? each->with_timeout
                                                                          : each->role;
    }
    return PLAIN;
}

static object *frame_at(unsigned depth) {
    object *frame = py.PyEval_GetFrame();
    py.Py_IncRef(frame);
    while (depth--) {
        object *caller = py.PyFrame_GetBack(frame);
        py.Py_DecRef(frame);
        frame = caller;
    }
    return frame;
}

/* The role is judged anew for each caller, since one may give a timeout and another none. */
SLOW_PATH static struct known_frames judged(uint64_t key, unsigned outermost) {
    struct known_frames known = {.key = key};
    bool is_in_queue = false, is_in_futures = false;
    for (unsigned depth = 0; depth <= outermost; depth++) {
        object *frame = frame_at(depth), *code = py.PyFrame_GetCode(frame);
        const char *file = text_of(code, "co_filename");
        if (known.role == PLAIN)
            known.role = role_of(frame, file, text_of(code, "co_name"), depth);
        is_in_queue |= is_in_file(file, queue);
        is_in_futures |= is_in_file(file, futures);
        known.needs_caller =
            is_in_file(file, threading) || is_in_file(file, queue) || is_in_file(file, futures);
        py.Py_DecRef(code);
        py.Py_DecRef(frame);
    }
    if (known.role == PLAIN)
        known.role = is_in_queue ? PEEKS : is_in_futures ? HEARS : PLAIN;
    /* These ask for nothing, so it does not matter who called them. */
    if (known.role == WAITER || known.role == NOTIFIES)
        known.needs_caller = false;
    return known;
}

/* The depth of the C stack differs when a signal handler makes the same call. */
struct python_site python_site_at(const void *c_depth) {
    struct known_frames known = {0};
    bool was_collecting = pause_collector();
    object *frame = py.PyEval_GetFrame();
    py.Py_IncRef(frame);
    for (unsigned depth = 0; frame; depth++) {
        object *code = py.PyFrame_GetCode(frame);
        int position =
            py.PyFrame_GetLasti ? py.PyFrame_GetLasti(frame) : py.PyFrame_GetLineNumber(frame);
        uint64_t key = mix(mix(known.key, (uintptr_t)code), position);
        py.Py_DecRef(code);
        struct known_frames *slot = &known_frames[key % COUNT(known_frames)];
        if (slot->key != key)
            *slot = judged(key, depth);
        known = *slot;
        object *caller =
            known.needs_caller && depth < MOST_DEPTH ? py.PyFrame_GetBack(frame) : NULL;
        py.Py_DecRef(frame);
        frame = caller;
    }
    resume_collector(was_collecting);
    return (struct python_site){{NULL, mix(known.key, (uintptr_t)c_depth)}, known.role};
}
