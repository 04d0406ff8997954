/* The start and the end of the audit in one process, and what a fork does to it. */

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim.h"

bool audits_locks, audits_gil;
union recording_page recording;
int process_id;

/* What pthread_atfork calls in glibc. musl has none, and is not audited. */
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*in_parent)(void),
                                            void (*in_child)(void), void *module);

static void before_fork(void) {
    self.state_before_fork = self.state;
    self.state = FORKING;
    exclude_readers_for_fork();
}

static void in_parent(void) {
    admit_readers_in_parent();
    self.state = self.state_before_fork;
}

/* A child starts with no records: its locks are copies, which no other thread there holds. The
   handler of a library that was loaded earlier runs before ours, and may call this first. */
void begin_in_child(void) {
    if (self.state != FORKING)
        return;
    process_id = getpid();
    forget_thread_after_fork();
    bool can_unwind = admit_readers_in_child();
    recording.is_on = detach_store_after_fork() && can_unwind;
}

/* _Fork and clone run no handler, and their child must not write to the parent's records. */
static void stop_in_any_child(void) {
    enum {
        WIPE_ON_FORK = 18 /* MADV_WIPEONFORK, from Linux 4.14 */
    };
    if (sysconf(_SC_PAGESIZE) == sizeof recording)
        madvise(&recording, sizeof recording, WIPE_ON_FORK);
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
    __register_atfork(before_fork, in_parent, begin_in_child, NULL);
    stop_in_any_child();
    audits_locks = strstr(audits, "locks");
    audits_gil = strstr(audits, "gil");
    recording.is_on = true;
}

__attribute__((destructor)) static void finish(void) {
    if (recording.is_on && records->header.pid && enter_shim()) {
        /* A build may run a hundred thousand such processes. */
        if (!has_started_threads() && !gil_count && !caught_signals && !records->header.gaps)
            discard_store();
        else
            note_modules();
        leave_shim();
    }
}
