/* The GIL, followed through the pthread calls that it is made of. Python's own functions for it
   cannot be wrapped where the interpreter is linked into the executable.

   Its four parts lie side by side and are made in the order mutex, switch_mutex, cond, switch_cond.
   Only a drop signals the first condition, and only a take the second. That holds from 3.9 on. */

#include "python.h"

enum {
    MOST_GILS = 64 /* each sub-interpreter may have its own */
};

struct gil_parts *gils[MOST_GILS + 1];
unsigned gil_count;
struct range interpreter;

static __thread const pthread_mutex_t *new_mutexes[2];
static bool is_patch_due;

void note_new_mutex(const pthread_mutex_t *mutex) {
    new_mutexes[0] = new_mutexes[1];
    new_mutexes[1] = mutex;
}

static void add_gil(struct gil_parts *parts) {
    bool is_free_threaded = py._Py_DecRefShared;
    if (!py.is_loaded || is_free_threaded) {
        if (enter_shim()) {
            note_gap(py.is_loaded ? FREE_THREADED : OLD_PYTHON);
            leave_shim();
        }
    }
    if (!gil_around(parts) && gil_count < MOST_GILS) {
        gils[gil_count + 1] = parts;
        __atomic_fetch_add(&gil_count, 1, __ATOMIC_RELEASE);
    }
}

/* The program may go on to unload Python's library, or to start it again. */
static void forget_python(void) {
    forget_frame_hook();
    py.is_loaded = false;
    self.gil = 0;
    interpreter = (struct range){0};
}

static void meet_python(struct range code) {
    interpreter = code;
    gil_count = 0;
    if (load_python_api()) {
        py.Py_AtExit(forget_python);
        is_patch_due = audits_locks && !py._Py_DecRefShared;
    }
}

void note_new_condition(pthread_cond_t *condition, const void *caller) {
    struct gil_parts *parts = (struct gil_parts *)condition;
    if (!recording.is_on || new_mutexes[0] != &parts->mutex ||
        new_mutexes[1] != &parts->switch_mutex)
        return;
    if (!interpreter.start && begin_reading_modules()) {
        const void *in_python = first_definition("Py_IsInitialized", NULL);
        if (in_python && is_within(code_around(in_python), caller))
            meet_python(code_around(in_python));
        end_reading_modules();
    }
    if (is_within(interpreter, caller))
        add_gil(parts);
}

/* No function of Python's may be called here, as the thread has no state. */
void follow_gil(unsigned number, const pthread_cond_t *signalled, struct site site) {
    self.gil = 0;
    if (signalled == &gils[number]->dropped || !py.is_loaded || py._Py_DecRefShared)
        return;
    if (enter_shim()) {
        uint32_t id = lock_at(gils[number], GIL);
        lock_record(id)->number = number;
        /* Python's own threads take it everywhere, and one stack will do for a join. */
        bool is_pythons = !self.routine || is_within(interpreter, self.routine);
        look_for_loader_locks(site.caller);
        bool is_bare = !holds_native_lock();
        if (is_pythons && is_bare)
            site.key = 0;
        /* Nobody keeps the GIL while waiting for a Python lock, so those make no order with it. */
        ask(id, is_bare ? UNDER_NOTHING : 0, site);
        leave_shim();
    }
    self.gil = number;
}

/* The take is over, though the thread has no state yet. */
void after_gil_mutex(void) {
    /* No Python frame can be read during a take, so the hook gives the order its frames. */
    if (self.gil && self.held_count && holds_native_lock())
        watch_for_python_code();
    if (is_patch_due && self.gil && py.Py_IsInitialized()) {
        is_patch_due = false;
        py.Py_AddPendingCall(patch_python, NULL);
    }
}
