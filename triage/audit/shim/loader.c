/* The dynamic loader's two locks.

   dlopen and dlsym look at their return address to find $ORIGIN, RUNPATH and RTLD_NEXT, so their
   wrappers must end in a tail call and never see the return. A lock's own memory says instead
   whether this thread holds it. */

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>

#include "python.h"

#if __has_attribute(musttail)
#define TAIL_CALL __attribute__((musttail)) return
#else
#define TAIL_CALL return
#endif

pthread_mutex_t *list_lock;
static pthread_mutex_t *loader_lock;

/* This runs under dl_load_write_lock, which follows dl_load_lock in glibc's _rtld_global. */
static int find_held_mutex(struct dl_phdr_info *module, size_t unused, void *data) {
    size_t size = 0;
    char *loader_state = first_definition("_rtld_global", &size);
    int tid = quiet_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0);
    for (size_t at = sizeof *loader_lock; at + sizeof *loader_lock <= size; at += sizeof(void *)) {
        pthread_mutex_t *mutex = (pthread_mutex_t *)(loader_state + at);
        if (mutex->__data.__owner == tid && mutex->__data.__count == 1 &&
            mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            mutex[-1].__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            list_lock = mutex;
    }
    loader_lock = list_lock ? list_lock - 1 : NULL;
    return 1;
}

void find_loader_locks(void) {
    REAL(dl_iterate_phdr)(find_held_mutex, NULL);
}

static bool owns(const pthread_mutex_t *mutex) {
    return mutex && mutex->__data.__owner == self.tid;
}

/* `stack` is that of this thread's latest call that takes the lock, or 0 once that is over. */
static void follow(pthread_mutex_t *mutex, enum lock_kind kind, uint32_t *stack) {
    struct hold *held = *stack ? hold_at(mutex) : NULL;
    if (held && !owns(mutex)) {
        let_go(held);
        *stack = 0;
    } else if (*stack && !held && owns(mutex)) {
        uint32_t id = lock_at(mutex, kind), taken_at = *stack;
        *stack = 0; /* or the request would come back here */
        hold(id, mutex, ask_with_stack(id, NO_WAIT, taken_at));
        *stack = taken_at;
    }
}

void follow_loader_locks(void) {
    follow(loader_lock, LOADER, &self.loader_stack);
    follow(list_lock, LIBRARY_LIST, &self.list_stack);
}

/* ctypes takes dl_iterate_phdr from libc's own handle, so it is only seen from its callback. */
void look_for_loader_locks(const void *caller) {
    if (!self.list_stack && owns(list_lock))
        self.list_stack = stack_at(caller);
    follow_loader_locks();
}

static uint32_t ask_unless_owner(pthread_mutex_t *mutex, enum lock_kind kind, struct site site) {
    return owns(mutex) ? 0 : records->requests[ask(lock_at(mutex, kind), 0, site)].stack;
}

enum loader_call {
    LOOKS_UP,
    LOADS, /* or unloads, which runs a library's own code */
    ITERATES,
};

__attribute__((noinline)) static void ask_for_loader(struct site site, enum loader_call call) {
    if (!list_lock || is_within(allocator, site.caller) || is_within(unwinder, site.caller) ||
        !enter_shim())
        return;
    /* An import is told by Python's frames, and it is safe to read them here. */
    if (call == LOADS && is_within(interpreter, site.caller) && holds_gil())
        site.caller = NULL;
    uint32_t loading = call == ITERATES ? 0 : ask_unless_owner(loader_lock, LOADER, site);
    uint32_t listing = call == LOOKS_UP ? 0 : ask_unless_owner(list_lock, LIBRARY_LIST, site);
    if (call == LOADS && loading)
        self.loader_stack = loading;
    if (call == ITERATES && listing)
        self.list_stack = listing;
    leave_shim();
}

FORWARDING void *dlopen(const char *path, int flags) {
    ask_for_loader(HERE, LOADS);
    TAIL_CALL REAL(dlopen)(path, flags);
}

FORWARDING int dlclose(void *handle) {
    ask_for_loader(HERE, LOADS);
    TAIL_CALL REAL(dlclose)(handle);
}

FORWARDING void *dlsym(void *handle, const char *name) {
    ask_for_loader(HERE, LOOKS_UP);
    TAIL_CALL REAL(dlsym)(handle, name);
}

FORWARDING int dladdr(const void *address, Dl_info *info) {
    ask_for_loader(HERE, LOOKS_UP);
    TAIL_CALL REAL(dladdr)(address, info);
}

FORWARDING int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data) {
    ask_for_loader(HERE, ITERATES);
    TAIL_CALL REAL(dl_iterate_phdr)(callback, data);
}
