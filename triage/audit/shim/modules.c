/* Which module an address is in, read without ever waiting behind the program for the loader. */

#include <link.h>

#include "shim.h"

enum {
    MOST_TRIES = 300 /* about 50 ms */
};

static unsigned readers, forks;

/* We take the loader's list lock ourselves, by a try, since its holder may be a callback of
   dl_iterate_phdr that waits for a lock of this thread's. It is recursive. */
bool begin_reading_modules(void) {
    for (unsigned tries = 0; tries < MOST_TRIES; back_off(tries++)) {
        __atomic_fetch_add(&readers, 1, __ATOMIC_SEQ_CST);
        bool is_forking = __atomic_load_n(&forks, __ATOMIC_SEQ_CST);
        if (!is_forking && (!list_lock || REAL(pthread_mutex_trylock)(list_lock) == 0))
            return true;
        __atomic_fetch_sub(&readers, 1, __ATOMIC_SEQ_CST);
    }
    return false;
}

void end_reading_modules(void) {
    if (list_lock)
        REAL(pthread_mutex_unlock)(list_lock);
    __atomic_fetch_sub(&readers, 1, __ATOMIC_SEQ_CST);
}

/* glibc would leave that lock held for ever in the child. */
void exclude_readers_for_fork(void) {
    __atomic_fetch_add(&forks, 1, __ATOMIC_SEQ_CST);
    for (unsigned tries = 0; __atomic_load_n(&readers, __ATOMIC_SEQ_CST) && back_off(tries);)
        tries++;
}

void admit_readers_in_parent(void) {
    __atomic_fetch_sub(&forks, 1, __ATOMIC_SEQ_CST);
}

/* Returns false if a thread that the fork left behind has the list. */
bool admit_readers_in_child(void) {
    readers = forks = 0;
    return !list_lock || !list_lock->__data.__lock;
}

static struct range code_of(const struct dl_phdr_info *module) {
    struct range code = {0};
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
            code.start = code.start ? code.start : module->dlpi_addr + part->p_vaddr;
            code.end = module->dlpi_addr + part->p_vaddr + part->p_memsz;
        }
    }
    return code;
}

static int widen_to_module(struct dl_phdr_info *module, size_t size, void *range) {
    struct range code = code_of(module), *wanted = range;
    if (!is_within(code, (const void *)wanted->start))
        return 0;
    *wanted = code;
    return 1;
}

struct range code_around(const void *address) {
    struct range range = {(uintptr_t)address, (uintptr_t)address};
    REAL(dl_iterate_phdr)(widen_to_module, &range);
    return range;
}

struct placing {
    void *const *addresses;
    struct frame *frames;
    unsigned count;
};

static int place_in_module(struct dl_phdr_info *module, size_t size, void *data) {
    const struct placing *placing = data;
    struct range code = code_of(module);
    uint32_t entry = 0;
    for (unsigned index = 0; index < placing->count; index++) {
        if (is_within(code, placing->addresses[index])) {
            entry = entry ? entry : module_entry(module->dlpi_addr, module->dlpi_name);
            uintptr_t as_linked = (uintptr_t)placing->addresses[index] - module->dlpi_addr;
            placing->frames[index] = (struct frame){.file = entry, .place = as_linked};
        }
    }
    return 0;
}

void place_in_modules(void *const *addresses, struct frame *frames, unsigned count) {
    if (count && begin_reading_modules()) {
        REAL(dl_iterate_phdr)(place_in_module, &(struct placing){addresses, frames, count});
        end_reading_modules();
    }
}

static int note_module(struct dl_phdr_info *module, size_t size, void *unused) {
    module_entry(module->dlpi_addr, module->dlpi_name);
    return 0;
}

/* The report names those whose locks cannot be watched. */
void note_modules(void) {
    if (begin_reading_modules()) {
        REAL(dl_iterate_phdr)(note_module, NULL);
        end_reading_modules();
    }
}
