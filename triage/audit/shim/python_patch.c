/* Puts our wrappers in the method tables of Python's own types. An uncontended Lock makes no call
   that a preloaded library could tell from a try, and from 3.13 it makes none at all.

   The types and their methods stay the same objects, so Python code sees no difference. */

#include <string.h>

#include "python.h"

/* PyMethodDescrObject and PyCFunctionObject, as far as their PyMethodDef. */
struct method_descriptor {
    object header;
    object *type, *name, *qualified_name;
    struct method_definition *definition;
};

struct builtin_function {
    object header;
    struct method_definition *definition;
};

#define WRAPPER(name, work)                                                                        \
    static struct method_definition original_##name;                                               \
    static object *name(object *instance, void *first, void *second, void *third, void *fourth) {  \
        const struct call *call =                                                                  \
            &(struct call){&original_##name, instance, first, second, third, fourth};              \
        return work;                                                                               \
    }

/* From 3.13 a join ends in pthread_join, which knows neither Python's frames nor the timeout. */
static object *join_thread(const struct call *call) {
    object *timeout = argument_of(arguments_of(call), 0, "timeout");
    if (enter_shim()) {
        self.python_join = stack_at(NULL);
        self.python_join_mode = timeout && timeout != py.none ? NO_WAIT : 0;
        leave_shim();
    }
    object *result = call_original(call);
    self.python_join = 0;
    return result;
}

static object *install_handler(const struct call *call) {
    object *result = call_original(call);
    object *number = argument_of(arguments_of(call), 0, "signalnum");
    if (result && number->type == py.int_type)
        note_python_handler(py.PyLong_AsLong(number),
                            argument_of(arguments_of(call), 1, "handler"));
    return result;
}

static object *use_simple_queue(const struct call *call, void (*note)(uint32_t queue)) {
    object *result = call_original(call);
    if (result && watch_deaths(call->self) && enter_shim()) {
        note(lock_at(call->self, CHANNEL));
        leave_shim();
    }
    return result;
}

WRAPPER(lock_acquire, acquire_python_lock(call, PYTHON_LOCK, BY_NAME))
WRAPPER(lock_enter, acquire_python_lock(call, PYTHON_LOCK, BY_WITH))
WRAPPER(lock_release, release_python_lock(call, PYTHON_LOCK, BY_NAME))
WRAPPER(lock_exit, release_python_lock(call, PYTHON_LOCK, BY_WITH))
WRAPPER(rlock_acquire, acquire_python_lock(call, PYTHON_RLOCK, BY_NAME))
WRAPPER(rlock_enter, acquire_python_lock(call, PYTHON_RLOCK, BY_WITH))
WRAPPER(rlock_restore, acquire_python_lock(call, PYTHON_RLOCK, BY_CONDITION))
WRAPPER(rlock_release, release_python_lock(call, PYTHON_RLOCK, BY_NAME))
WRAPPER(rlock_exit, release_python_lock(call, PYTHON_RLOCK, BY_WITH))
WRAPPER(rlock_save, release_python_lock(call, PYTHON_RLOCK, BY_CONDITION))
WRAPPER(rlock_is_owned, check_python_lock(call))
WRAPPER(handle_join, join_thread(call))
WRAPPER(signal_signal, install_handler(call))
WRAPPER(queue_put, use_simple_queue(call, post_message))
WRAPPER(queue_put_nowait, use_simple_queue(call, post_message))
WRAPPER(queue_get, use_simple_queue(call, fetch_message))
WRAPPER(queue_get_nowait, use_simple_queue(call, fetch_message))

#define PATCH(module, type, name, wrapper) {module, type, name, wrapper, &original_##wrapper}
static const struct patch {
    const char *module, *type, *name;
    method *wrapper;
    struct method_definition *original;
} patches[] = {
    PATCH("_thread", "LockType", "acquire", lock_acquire),
    PATCH("_thread", "LockType", "__enter__", lock_enter),
    PATCH("_thread", "LockType", "release", lock_release),
    PATCH("_thread", "LockType", "__exit__", lock_exit),
    PATCH("_thread", "RLock", "acquire", rlock_acquire),
    PATCH("_thread", "RLock", "__enter__", rlock_enter),
    PATCH("_thread", "RLock", "_acquire_restore", rlock_restore),
    PATCH("_thread", "RLock", "release", rlock_release),
    PATCH("_thread", "RLock", "__exit__", rlock_exit),
    PATCH("_thread", "RLock", "_release_save", rlock_save),
    PATCH("_thread", "RLock", "_is_owned", rlock_is_owned),
    PATCH("_thread", "_ThreadHandle", "join", handle_join),
    PATCH("_signal", NULL, "signal", signal_signal),
    PATCH("_queue", "SimpleQueue", "put", queue_put),
    PATCH("_queue", "SimpleQueue", "put_nowait", queue_put_nowait),
    PATCH("_queue", "SimpleQueue", "get", queue_get),
    PATCH("_queue", "SimpleQueue", "get_nowait", queue_get_nowait),
};

/* Each interpreter has its own copy of a type, so each is patched when an instance is first seen.
 */
static void (*original_deallocs[3])(object *);

#define DEALLOC(index)                                                                             \
    static void dealloc_##index(object *dying) {                                                   \
        note_python_death(dying);                                                                  \
        original_deallocs[index](dying);                                                           \
    }
DEALLOC(0)
DEALLOC(1)
DEALLOC(2)

static const struct {
    const char *module, *type;
    void (*dealloc)(object *);
} mortals[] = {
    {"_thread", "LockType", dealloc_0},
    {"_thread", "RLock", dealloc_1},
    {"_queue", "SimpleQueue", dealloc_2},
};

/* Returns false for a subclass, whose end we would not see. */
bool watch_deaths(object *instance) {
    for (unsigned index = 0; index < COUNT(mortals); index++) {
        if (instance->type->dealloc == original_deallocs[index])
            instance->type->dealloc = mortals[index].dealloc;
        if (instance->type->dealloc == mortals[index].dealloc)
            return true;
    }
    return false;
}

/* Returns a new reference to a module's attribute, or with no name to the module. It leaves
   sys.modules as it was. */
static object *from_module(const char *module_name, const char *name) {
    object *modules = py.PyImport_GetModuleDict();
    bool was_imported = py.PyDict_GetItemString(modules, module_name);
    object *module = py.PyImport_ImportModule(module_name);
    if (module && !was_imported)
        py.PyDict_DelItemString(modules, module_name);
    py.PyErr_Clear();
    if (!name)
        return module;
    object *found = attribute_of(module, name);
    py.Py_DecRef(module);
    return found;
}

static void apply(const struct patch *patch) {
    /* To import _signal would take over Ctrl-C from a program that embeds Python. */
    if (!patch->type && !py.PyDict_GetItemString(py.PyImport_GetModuleDict(), patch->module))
        return;
    object *owner = from_module(patch->module, patch->type);
    object *found = attribute_of(owner, patch->name);
    const char *type = found ? found->type->name : "";
    struct method_definition *definition = NULL;
    if (!strcmp(type, "method_descriptor"))
        definition = ((struct method_descriptor *)found)->definition;
    else if (!strcmp(type, "builtin_function_or_method"))
        definition = ((struct builtin_function *)found)->definition;
    if (definition && definition->function != patch->wrapper) {
        *patch->original = *definition;
        definition->function = patch->wrapper;
    }
    py.Py_DecRef(found);
    py.Py_DecRef(owner);
}

/* In gc.callbacks, so it is called with the phase and a dict. */
static object *follow_collection(object *unused, void *arguments, void *second, void *third,
                                 void *fourth) {
    static uint32_t collections;
    object *phase = py.PyTuple_Size(arguments) ? py.PyTuple_GetItem(arguments, 0) : NULL;
    const char *text = phase ? py.PyUnicode_AsUTF8(phase) : NULL;
    py.PyErr_Clear();
    bool starts = text && !strcmp(text, "start");
    self.collection = starts ? ++collections : 0;
    self.collected_in = starts ? py.PyEval_GetFrame() : NULL;
    py.Py_IncRef(py.none);
    return py.none;
}

static void follow_collections(void) {
    static struct method_definition definition = {"triage_audit", follow_collection, METH_VARARGS,
                                                  NULL};
    object *callbacks = from_module("gc", "callbacks");
    object *callback = py.PyCFunction_NewEx(&definition, NULL, NULL);
    if (callbacks && callback)
        py.PyList_Append(callbacks, callback);
    py.PyErr_Clear();
    py.Py_DecRef(callback);
    py.Py_DecRef(callbacks);
}

/* A pending call, so the main thread runs it between two bytecodes. */
int patch_python(void *unused) {
    for (unsigned index = 0; index < COUNT(mortals); index++) {
        struct type *type = (struct type *)from_module(mortals[index].module, mortals[index].type);
        if (type && type->dealloc != mortals[index].dealloc)
            original_deallocs[index] = type->dealloc;
        py.Py_DecRef((object *)type);
    }
    for (unsigned index = 0; index < COUNT(patches); index++)
        apply(&patches[index]);
    follow_collections();
    find_frame_hook();
    return 0;
}
