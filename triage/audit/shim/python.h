/* What the shim uses of CPython. It has no headers of Python's, so one build serves 3.9 and later.
 */
#pragma once

#include "shim.h"

#pragma GCC visibility push(hidden)

typedef struct object object;

/* The start of a PyObject and of a PyTypeObject, in a build that has a GIL. */
struct object {
    intptr_t reference_count;
    struct type *type;
};

struct type {
    object header;
    intptr_t size;
    const char *name;
    intptr_t basic_size, item_size;
    void (*dealloc)(object *);
};

typedef object *evaluator(void *thread_state, void *frame, int is_throwing);

/* A method has up to five arguments, all of a word's size. Its flags say what they are. */
typedef object *method(object *self, void *first, void *second, void *third, void *fourth);

/* PyMethodDef */
struct method_definition {
    const char *name;
    method *function;
    int flags;
    const char *doc;
};

enum {
    METH_VARARGS = 1,
    METH_KEYWORDS = 2,
    METH_FASTCALL = 0x80,
};

#define REQUIRED_API(X)                                                                            \
    X(int, Py_IsInitialized, (void))                                                               \
    X(int, Py_AddPendingCall, (int (*)(void *), void *))                                           \
    X(int, Py_AtExit, (void (*)(void)))                                                            \
    X(void, PyDict_Clear, (object *))                                                              \
    X(void, Py_IncRef, (object *))                                                                 \
    X(void, Py_DecRef, (object *))                                                                 \
    X(void, PyErr_Clear, (void))                                                                   \
    X(void, PyErr_Fetch, (object **, object **, object **))                                        \
    X(void, PyErr_Restore, (object *, object *, object *))                                         \
    X(void *, PyGILState_GetThisThreadState, (void))                                               \
    X(void *, PyInterpreterState_Main, (void))                                                     \
    X(object *, PyEval_GetFrame, (void))                                                           \
    X(object *, PyFrame_GetBack, (object *))                                                       \
    X(object *, PyFrame_GetCode, (object *))                                                       \
    X(int, PyFrame_GetLineNumber, (object *))                                                      \
    X(object *, PyImport_ImportModule, (const char *))                                             \
    X(object *, PyImport_GetModuleDict, (void))                                                    \
    X(object *, PyObject_GetAttrString, (object *, const char *))                                  \
    X(object *, PyMapping_GetItemString, (object *, const char *))                                 \
    X(object *, PyDict_GetItemString, (object *, const char *))                                    \
    X(int, PyDict_DelItemString, (object *, const char *))                                         \
    X(intptr_t, PyTuple_Size, (object *))                                                          \
    X(object *, PyTuple_GetItem, (object *, intptr_t))                                             \
    X(int, PyList_Append, (object *, object *))                                                    \
    X(const char *, PyUnicode_AsUTF8, (object *))                                                  \
    X(double, PyFloat_AsDouble, (object *))                                                        \
    X(long, PyLong_AsLong, (object *))                                                             \
    X(object *, PyCFunction_NewEx, (struct method_definition *, object *, object *))               \
    X(evaluator *, _PyInterpreterState_GetEvalFrameFunc, (void *))                                 \
    X(void, _PyInterpreterState_SetEvalFrameFunc, (void *, evaluator *))

#define OPTIONAL_API(X)                                                                            \
    X(int, PyGC_Disable, (void))                                /* from 3.10 */                    \
    X(int, PyGC_Enable, (void))                                 /* from 3.10 */                    \
    X(int, PyFrame_GetLasti, (object *))                        /* from 3.11 */                    \
    X(object *, PyFrame_GetVarString, (object *, const char *)) /* from 3.12 */                    \
    X(void *, _PyThreadState_UncheckedGet, (void))              /* up to 3.12 */                   \
    X(void *, PyThreadState_GetUnchecked, (void))               /* from 3.13 */                    \
    X(void, _Py_DecRefShared, (object *))                       /* in a free-threaded build */

#define AS_FIELD(result, name, parameters) result(*name) parameters;
struct python_api {
    REQUIRED_API(AS_FIELD)
    OPTIONAL_API(AS_FIELD)
    object *none, *true_, *false_;
    struct type *int_type, *float_type;
    bool is_loaded;
};

/* python_api.c */

extern struct python_api py;

bool load_python_api(void);
bool holds_gil(void);
bool pause_collector(void);
void resume_collector(bool was_on);
object *attribute_of(object *owner, const char *name);
const char *text_of(object *owner, const char *attribute);

/* The arguments of a call, however its method takes them. */
struct arguments {
    int flags;
    void *first, *second, *third;
};

object *argument_of(struct arguments arguments, intptr_t position, const char *name);

/* python_frames.c */

struct python_stack {
    uint64_t hash;
    unsigned count;
    uint64_t handled_signals;
    bool is_collector_off;
};

void walk_python_stack(struct python_stack *stack, struct frame *frames);
void note_python_handler(int number, object *handler);

/* python_roles.c */

/* What a lock is for, where the standard library takes it. */
enum role {
    PLAIN,
    WAITER,        /* a Condition's, which another thread releases to wake this one */
    SENTINEL,      /* a thread's own, which a join waits for */
    NOTIFIES,      /* a Condition checks that it holds it */
    ANNOUNCES,     /* as Event.set does */
    HEARS,         /* as Event.wait does */
    MEETS,         /* at a Barrier */
    WAITS_TO_MEET, /* until the last round has left it */
    POSTS,         /* an item to a Queue */
    FETCHES,       /* an item from one */
    BEGINS_FUTURE,
    ENDS_FUTURE,
    AWAITS_FUTURE,
    PEEKS, /* at one of those, which orders nothing */
};

struct python_site {
    struct site site;
    enum role role;
};

struct python_site python_site_at(const void *depth);

/* python_locks.c */

struct call {
    const struct method_definition *original;
    object *self;
    void *first, *second, *third, *fourth;
};

static inline object *call_original(const struct call *call) {
    return call->original->function(call->self, call->first, call->second, call->third,
                                    call->fourth);
}

static inline struct arguments arguments_of(const struct call *call) {
    return (struct arguments){call->original->flags, call->first, call->second, call->third};
}

enum lock_call {
    BY_NAME,      /* acquire() or release() */
    BY_WITH,      /* __enter__ or __exit__ */
    BY_CONDITION, /* an RLock, with all its levels, around a wait */
};

object *acquire_python_lock(const struct call *call, enum lock_kind kind, enum lock_call how);
object *release_python_lock(const struct call *call, enum lock_kind kind, enum lock_call how);
object *check_python_lock(const struct call *call);
void note_python_death(object *dying);

/* python_patch.c */

int patch_python(void *unused);
bool watch_deaths(object *instance);

#pragma GCC visibility pop
