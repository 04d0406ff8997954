# Pool.drain_all joins, with the GIL held, a thread that calls into Python.
cdef extern from "pthread.h":
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t *thread, void *attributes, void *(*start)(void *) noexcept, void *)
    int pthread_join(pthread_t thread, void **result)

cdef void *report_progress(void *callback) noexcept with gil:
    (<object>callback)()

cdef class Pool:
    def drain_all(self, callback):
        cdef pthread_t worker
        pthread_create(&worker, NULL, report_progress, <void *>callback)
        pthread_join(worker, NULL)
