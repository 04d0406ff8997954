/* What scenes.py calls through ctypes.PyDLL, which keeps the GIL. One build serves every Python. */
#include "scenes.h"

void *PyObject_CallObject(void *function, void *arguments);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);

MUTEXES(bus);
void bus_publish(void *listener) { LOCK(&bus_a), PyObject_CallObject(listener, NULL), UNLOCK(&bus_a); }
void bus_subscribe(void) { LOCK(&bus_a), UNLOCK(&bus_a); }
void safe_bus_publish(void *listener) {
    void *state = PyEval_SaveThread();
    LOCK(&bus_b);
    PyEval_RestoreThread(state);
    PyObject_CallObject(listener, NULL);
    UNLOCK(&bus_b);
}

MUTEXES(counted);
void safe_counted_add(void) { NEST(counted_a, counted_b); }
void safe_counted_once(void) { LOCK(&counted_b), UNLOCK(&counted_b); }
void safe_counted_reset(void) { NEST(counted_b, counted_a); }

SCENE(closing_worker) { PyGILState_Release(PyGILState_Ensure()); }
static void closing_join(void (*part)(void)) {
    struct actor worker = {part, NULL, 0, 0};
    void *state = PyEval_SaveThread();
    pthread_create(&worker.thread, NULL, act, &worker);
    await_flag(&worker.has_ended);
    PyEval_RestoreThread(state);
    pthread_join(worker.thread, NULL);
}
SCENE(safe_closing_worker) {}
void closing_close(void) { closing_join(closing_worker); }
void safe_closing_close(void) { closing_join(safe_closing_worker); }

static void *loader;
SCENE(lazy_load) { PyObject_CallObject(loader, NULL); }
void lazy_get(void *load) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    loader = load;
    pthread_once(&once, lazy_load);
}
