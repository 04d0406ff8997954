/* The dynamic loader's two locks.

   dlopen and dlsym look at their return address to find $ORIGIN, RUNPATH and RTLD_NEXT, so their
   wrappers must end in a tail call and never see the return. The lock's own memory says instead
   whether this thread holds it. */

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>

#include "shim.h"

#if __has_attribute(musttail)
#define TAIL_CALL __attribute__((musttail)) return
#else
#define TAIL_CALL return
#endif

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
            loader_lock = mutex - 1;
    }
    return 1;
}

void find_loader_lock(void) {
    REAL(dl_iterate_phdr)(find_held_mutex, NULL);
}

static bool owns_loader_lock(void) {
    return loader_lock->__data.__owner == self.tid;
}

void follow_loader_lock(void) {
    struct hold *held = hold_at(loader_lock);
    uint32_t stack = self.loader_stack;
    if (held && !owns_loader_lock()) {
        let_go(held);
        self.loader_stack = 0;
    } else if (!held && owns_loader_lock()) {
        uint32_t id = lock_at(loader_lock, LOADER);
        self.loader_stack = 0; /* or the request would come back here */
        hold(id, loader_lock, ask_with_stack(id, NO_WAIT, stack));
        self.loader_stack = stack;
    }
}

__attribute__((noinline)) static void ask_for_loader(struct site site, bool runs_callbacks) {
    if (!loader_lock || is_within(allocator, site.caller) || !begin())
        return;
    if (!owns_loader_lock()) {
        uint32_t request = ask(lock_at(loader_lock, LOADER), 0, site);
        if (runs_callbacks)
            self.loader_stack = records->requests[request].stack;
    }
    end();
}

FORWARDING void *dlopen(const char *path, int flags) {
    ask_for_loader(HERE, true);
    TAIL_CALL REAL(dlopen)(path, flags);
}

FORWARDING int dlclose(void *handle) {
    ask_for_loader(HERE, true);
    TAIL_CALL REAL(dlclose)(handle);
}

FORWARDING void *dlsym(void *handle, const char *name) {
    ask_for_loader(HERE, false);
    TAIL_CALL REAL(dlsym)(handle, name);
}

FORWARDING int dladdr(const void *address, Dl_info *info) {
    ask_for_loader(HERE, false);
    TAIL_CALL REAL(dladdr)(address, info);
}

EXPORTED int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data) {
    static const char list_lock;
    /* An unwinder's callback takes no lock, so our own readers may wait behind it. */
    if (!is_recording || self.state == IN_SHIM || is_within(unwinder, HERE.caller))
        return REAL(dl_iterate_phdr)(callback, data);
    bool is_outermost = !self.list_depth;
    if (is_outermost && begin()) {
        uint32_t id = lock_at(&list_lock, LIBRARY_LIST);
        hold(id, &list_lock, ask(id, 0, HERE));
        end();
    }
    exclude_module_readers();
    int result = REAL(dl_iterate_phdr)(callback, data);
    admit_module_readers();
    if (is_outermost && begin()) {
        struct hold *held = hold_at(&list_lock);
        if (held)
            let_go(held);
        end();
    }
    return result;
}
