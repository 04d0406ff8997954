/* Preloaded by `triage run --audit-gil`. Logs each join, condition wait and future wait that a
   thread makes while it holds the GIL, then makes the real call.

   One write per record, to the file that TRIAGE_AUDIT_LOG names; fields are separated by tabs:
       H place                          reached once more
       P place kind pid frame...        first reached; a frame is N|offset|module or Y|line|name|file
*/
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_FRAMES 64
#define MOST_PLACES 4096
#define RECORD_SIZE 32768

/* Weak, so that a process with no interpreter sees null and is left alone. */
#define WEAK __attribute__((weak))
WEAK int Py_IsInitialized(void);
WEAK void *PyGILState_GetThisThreadState(void);
WEAK void *PyThreadState_GetUnchecked(void);    /* 3.13 on */
WEAK void *_PyThreadState_UncheckedGet(void);   /* before that */
WEAK void *PyEval_GetFrame(void);
WEAK void *PyFrame_GetBack(void *), *PyFrame_GetCode(void *);
WEAK int PyFrame_GetLineNumber(void *);
WEAK void *PyObject_GetAttrString(void *, const char *);
WEAK const char *PyUnicode_AsUTF8(void *);
WEAK void Py_IncRef(void *), Py_DecRef(void *);
WEAK void PyErr_Fetch(void **, void **, void **), PyErr_Restore(void *, void *, void *);
WEAK int PyGC_Disable(void), PyGC_Enable(void); /* 3.10 on */

/* A child may have musl, and must still load this. */
#pragma weak backtrace
#pragma weak dladdr1
#pragma weak dlvsym
#pragma weak _dl_find_object

static const char *log_path;
static char program[4096];
static struct link_map *interpreter;
static uint64_t places[MOST_PLACES];
static __thread int recording;

static struct link_map *module_of(const void *address) {
#if __GLIBC_PREREQ(2, 35)
    struct dl_find_object found; /* takes no lock, unlike dladdr */
    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
#else
    Dl_info info;
    struct link_map *module;
    return dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
#endif
}

__attribute__((constructor)) static void start(void) {
    if (!Py_IsInitialized || !PyFrame_GetBack || !backtrace) return;
    void *unused;
    backtrace(&unused, 1); /* its first call loads libgcc, which must not happen under a lock */
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) program[0] = 0;
    interpreter = module_of(Py_IsInitialized);
    const char *path = getenv("TRIAGE_AUDIT_LOG");
    log_path = path ? strdup(path) : NULL;
}

/* PyGILState_Check says yes after finalization and once a sub-interpreter exists; this does not. */
static int holds_gil(void) {
    if (!Py_IsInitialized()) return 0;
    void *current = PyThreadState_GetUnchecked ? PyThreadState_GetUnchecked() : _PyThreadState_UncheckedGet();
    return current && current == PyGILState_GetThisThreadState();
}

static int is_new(uint64_t place) {
    for (unsigned probe = 0; probe < MOST_PLACES; probe++) {
        uint64_t empty = 0, *slot = &places[(place + probe) % MOST_PLACES];
        if (__atomic_compare_exchange_n(slot, &empty, place, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return 1;
        if (empty == place) return 0;
    }
    return 0;
}

static int add_python_frames(char *record, int used) {
    void *type, *value, *trace;
    PyErr_Fetch(&type, &value, &trace);
    int collecting = PyGC_Disable ? PyGC_Disable() : 0; /* a collection could run any code here */
    void *frame = PyEval_GetFrame();
    Py_IncRef(frame);
    for (int count = 0; frame && count < MOST_FRAMES && used < RECORD_SIZE - 1024; count++) {
        void *code = PyFrame_GetCode(frame), *back = PyFrame_GetBack(frame);
        void *name = PyObject_GetAttrString(code, "co_name");
        void *file = PyObject_GetAttrString(code, "co_filename");
        const char *name_text = name ? PyUnicode_AsUTF8(name) : NULL;
        const char *file_text = file ? PyUnicode_AsUTF8(file) : NULL;
        if (name_text && file_text)
            used += sprintf(record + used, "\tY|%d|%.200s|%.700s", PyFrame_GetLineNumber(frame), name_text, file_text);
        Py_DecRef(name), Py_DecRef(file), Py_DecRef(code), Py_DecRef(frame);
        frame = back;
    }
    Py_DecRef(frame);
    if (collecting) PyGC_Enable();
    PyErr_Restore(type, value, trace);
    return used;
}

__attribute__((noinline)) static void note(const char *kind, void *caller) {
    /* The interpreter's own waits are those of the GIL itself. */
    if (!log_path || recording || !holds_gil() || module_of(caller) == interpreter) return;
    int saved_errno = errno;
    recording = 1;
    void *stack[MOST_FRAMES];
    int depth = backtrace(stack, MOST_FRAMES), first = 0;
    while (first < depth - 1 && stack[first] != caller) first++;

    /* A place is the native path from the interpreter to the wait. */
    uint64_t place = 0xcbf29ce484222325;
    for (int i = first; i < depth && module_of(stack[i]) != interpreter; i++)
        place = (place ^ (uintptr_t)stack[i]) * 0x100000001b3;
    place |= 1;

    char hit[32], *record = is_new(place) ? malloc(RECORD_SIZE) : NULL;
    int used = sprintf(record ? record : hit, "%c\t%llx", record ? 'P' : 'H', (unsigned long long)place);
    if (record) {
        used += sprintf(record + used, "\t%s\t%d", kind, (int)getpid());
        for (int i = first; i < depth && used < RECORD_SIZE / 2; i++) {
            struct link_map *module = module_of(stack[i]);
            if (!module) continue;
            used += sprintf(record + used, "\tN|%lx|%.700s", (unsigned long)stack[i] - module->l_addr,
                            module->l_name[0] ? module->l_name : program);
        }
        used = add_python_frames(record, used);
    }
    (record ? record : hit)[used++] = '\n';
    int log = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log >= 0) {
        (void)!write(log, record ? record : hit, used);
        close(log);
    }
    free(record);
    recording = 0;
    errno = saved_errno;
}

/* dlsym would give the pre-2.3.2 condition functions on x86-64, so ask for the version first. */
static void *next_definition(const char *name) {
    void *found = dlvsym ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : NULL;
    if (!found) found = dlsym(RTLD_NEXT, name);
    if (found || name[0] != '_') return found;
    /* An extension's libstdc++ is loaded privately, where RTLD_NEXT does not look. */
    return dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), name);
}

#define INTERPOSE(type, name, kind, parameters, arguments)        \
    static type(*real_##name) parameters;                         \
    type name parameters {                                        \
        if (!real_##name) real_##name = next_definition(#name);   \
        note(kind, __builtin_return_address(0));                  \
        return real_##name arguments;                             \
    }

INTERPOSE(int, pthread_join, "join", (pthread_t t, void **r), (t, r))
INTERPOSE(int, pthread_timedjoin_np, "join", (pthread_t t, void **r, const struct timespec *d), (t, r, d))
INTERPOSE(int, pthread_cond_wait, "condition", (pthread_cond_t *c, pthread_mutex_t *m), (c, m))
INTERPOSE(int, pthread_cond_timedwait, "condition", (pthread_cond_t *c, pthread_mutex_t *m, const struct timespec *d), (c, m, d))
INTERPOSE(int, pthread_cond_clockwait, "condition", (pthread_cond_t *c, pthread_mutex_t *m, clockid_t k, const struct timespec *d), (c, m, k, d))

/* std::__atomic_futex_unsigned_base::_M_futex_wait_until and _until_steady, behind std::future. */
#define FUTURE_WAIT(name) \
    INTERPOSE(_Bool, name, "future", (void *t, unsigned *a, unsigned v, _Bool h, long s, long n), (t, a, v, h, s, n))
FUTURE_WAIT(_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait_untilEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE)
FUTURE_WAIT(_ZNSt28__atomic_futex_unsigned_base26_M_futex_wait_until_steadyEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE)

/* Looking these up later takes the loader lock, which a thread inside dlopen may hold for good. */
__attribute__((constructor)) static void resolve_early(void) {
    real_pthread_join = next_definition("pthread_join");
    real_pthread_timedjoin_np = next_definition("pthread_timedjoin_np");
    real_pthread_cond_wait = next_definition("pthread_cond_wait");
    real_pthread_cond_timedwait = next_definition("pthread_cond_timedwait");
    real_pthread_cond_clockwait = next_definition("pthread_cond_clockwait");
}
