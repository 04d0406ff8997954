/* This thread's Python frames. They end early at a signal handler, or where a collection began. */

#include <string.h>

#include "python.h"

enum {
    MOST_SIGNALS = 64,
    MOST_WRAPPERS = 8,
};

/* By signal, the code of its latest handler. It is only compared, so it may have been freed. */
static const object *handlers[MOST_SIGNALS];

/* Returns a new reference. A decorator's own code is shared with all else that it decorates. */
static object *code_behind(object *callable, unsigned depth) {
    static const char *const ways_in[] = {"__wrapped__", "func", "__code__", "__call__"};
    for (unsigned index = 0; depth < MOST_WRAPPERS && index < COUNT(ways_in); index++) {
        object *inner = attribute_of(callable, ways_in[index]);
        if (inner && !strcmp(inner->type->name, "code"))
            return inner;
        if (inner) {
            object *code = code_behind(inner, depth + 1);
            py.Py_DecRef(inner);
            return code;
        }
    }
    return NULL;
}

void note_python_handler(int number, object *handler) {
    if (number < 1 || number > MOST_SIGNALS)
        return;
    object *code = code_behind(handler, 0);
    handlers[number - 1] = code;
    py.Py_DecRef(code);
}

static uint64_t signals_handled_by(const object *code) {
    uint64_t signals = 0;
    for (unsigned index = 0; index < MOST_SIGNALS; index++)
        signals |= (uint64_t)(handlers[index] == code) << index;
    return signals;
}

static struct frame described(object *code, int line) {
    const char *file = text_of(code, "co_filename");
    const char *name = text_of(code, py.PyFrame_GetLasti ? "co_qualname" : "co_name");
    return (struct frame){string_entry(file ? file : "?"), string_entry(name ? name : "?"), line};
}

/* Measures the stack. If `frames` is given, it was measured already, and is written there. */
void walk_python_stack(struct python_stack *stack, struct frame *frames) {
    object *type, *value, *traceback;
    py.PyErr_Fetch(&type, &value, &traceback);
    bool was_collecting = pause_collector();
    unsigned most = frames ? stack->count : MOST_FRAMES;
    *stack = (struct python_stack){.is_collector_off = !was_collecting};

    object *frame = py.PyEval_GetFrame();
    py.Py_IncRef(frame);
    while (frame && frame != self.collected_in && stack->count < most && !stack->handled_signals) {
        object *code = py.PyFrame_GetCode(frame), *caller = py.PyFrame_GetBack(frame);
        int line = py.PyFrame_GetLineNumber(frame);
        if (frames)
            frames[stack->count] = described(code, line);
        stack->count++;
        stack->hash = mix(mix(stack->hash, (uintptr_t)code), line);
        stack->handled_signals = signals_handled_by(code);
        py.Py_DecRef(code);
        py.Py_DecRef(frame);
        frame = caller;
    }
    py.Py_DecRef(frame);
    resume_collector(was_collecting);
    py.PyErr_Restore(type, value, traceback);
}
