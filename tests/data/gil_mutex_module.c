/* Importing it deadlocks the GIL against a mutex. It is for a Python that has no ctypes. */
#include <Python.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;

static void *refresh(void *unused) {
    pthread_mutex_lock(&cache);
    PyGILState_Release(PyGILState_Ensure());
    pthread_mutex_unlock(&cache);
    return unused;
}

PyMODINIT_FUNC PyInit_gil_mutex_module(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, refresh, NULL);
    usleep(200000);
    (void)!write(1, "ready\n", 6);
    pthread_mutex_lock(&cache);
    return NULL;
}
