/* Finds CPython's functions, and wraps those that differ between versions. */

#include <string.h>

#include "python.h"

struct python_api py;

bool load_python_api(void) {
    bool has_all = true;
#define FIND(result, name, parameters) py.name = first_definition(#name, NULL);
#define CHECK(result, name, parameters) has_all = has_all && py.name;
    REQUIRED_API(FIND)
    OPTIONAL_API(FIND)
    REQUIRED_API(CHECK)
    py.none = first_definition("_Py_NoneStruct", NULL);
    py.true_ = first_definition("_Py_TrueStruct", NULL);
    py.false_ = first_definition("_Py_FalseStruct", NULL);
    py.int_type = first_definition("PyLong_Type", NULL);
    py.float_type = first_definition("PyFloat_Type", NULL);
    py.is_loaded = has_all && (py.PyThreadState_GetUnchecked || py._PyThreadState_UncheckedGet);
    return py.is_loaded;
}

/* PyGILState_Check says yes after finalization and once a sub-interpreter exists; this does not. */
bool holds_gil(void) {
    if (!py.is_loaded || !py.Py_IsInitialized())
        return false;
    void *current = py.PyThreadState_GetUnchecked ? py.PyThreadState_GetUnchecked()
                                                  : py._PyThreadState_UncheckedGet();
    return current && current == py.PyGILState_GetThisThreadState();
}

/* To make a frame object could start a collection, which runs any code. 3.9 makes none. */
bool pause_collector(void) {
    return !py.PyGC_Disable || py.PyGC_Disable();
}

void resume_collector(bool was_on) {
    if (was_on && py.PyGC_Enable)
        py.PyGC_Enable();
}

/* Returns a new reference, or null with no exception set. */
object *attribute_of(object *owner, const char *name) {
    object *found = owner ? py.PyObject_GetAttrString(owner, name) : NULL;
    if (!found)
        py.PyErr_Clear();
    return found;
}

/* The text lasts as long as the owner keeps that attribute. */
const char *text_of(object *owner, const char *attribute) {
    object *string = attribute_of(owner, attribute);
    const char *text = string ? py.PyUnicode_AsUTF8(string) : NULL;
    if (!text)
        py.PyErr_Clear();
    py.Py_DecRef(string);
    return text;
}

static object *from_tuple(struct arguments arguments, intptr_t position, const char *name) {
    object *values = arguments.first, *keywords = arguments.second;
    if (position < py.PyTuple_Size(values))
        return py.PyTuple_GetItem(values, position);
    return arguments.flags & METH_KEYWORDS && keywords ? py.PyDict_GetItemString(keywords, name)
                                                       : NULL;
}

static object *from_vector(struct arguments arguments, intptr_t position, const char *name) {
    object **values = arguments.first;
    intptr_t count = (intptr_t)arguments.second;
    object *names = arguments.flags & METH_KEYWORDS ? arguments.third : NULL;
    if (position < count)
        return values[position];
    for (intptr_t index = 0; names && index < py.PyTuple_Size(names); index++) {
        const char *given = py.PyUnicode_AsUTF8(py.PyTuple_GetItem(names, index));
        if (!given)
            py.PyErr_Clear();
        else if (!strcmp(given, name))
            return values[count + index];
    }
    return NULL;
}

/* Returns a borrowed reference, or null if the call does not give it. */
object *argument_of(struct arguments arguments, intptr_t position, const char *name) {
    if (arguments.flags & METH_VARARGS)
        return from_tuple(arguments, position, name);
    return arguments.flags & METH_FASTCALL ? from_vector(arguments, position, name) : NULL;
}
