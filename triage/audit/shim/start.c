/* The start and the end of the audit in one process, and what a fork does to it. */

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim.h"

bool audits_locks, audits_gil;
volatile bool is_recording;
int process_id;

/* What pthread_atfork calls in glibc. musl has none, and is not audited. */
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*in_parent)(void),
                                            void (*in_child)(void), void *module);

/* A child starts with no records: its locks are copies, which no other thread there holds. */
static void in_child(void) {
    process_id = getpid();
    detach_store_after_fork();
    if (!admit_readers_in_child())
        is_recording = false;
    forget_thread_after_fork();
}

__attribute__((constructor)) static void start(void) {
    const char *folder = getenv("TRIAGE_AUDIT_FOLDER");
    const char *audits = getenv("TRIAGE_AUDITS");
    if (!folder || !audits || !__register_atfork || !reserve_store(folder))
        return;
    process_id = getpid();
    prepare_unwinder();
    find_loader_locks();
    inherit_test_name();
    __register_atfork(exclude_readers_for_fork, admit_readers_in_parent, in_child, NULL);
    audits_locks = strstr(audits, "locks");
    audits_gil = strstr(audits, "gil");
    is_recording = true;
}

__attribute__((destructor)) static void finish(void) {
    if (is_recording && records->header.pid && begin()) {
        note_modules();
        end();
    }
}
