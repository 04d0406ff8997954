/* Each mode waits for ever, by a call or in a setting that few programs use. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { FUTEX_WAITV = 449, FUTEX_WAIT = 455, PRIVATE_U32 = 128 | 2 };

static const char *mode;
static int is(const char *name) { return !strcmp(mode, name); }

/* The parent waits for a child that fills a channel which only the parent reads. */
static void fill_pipe(void) {
    static char block[4096];
    int ends[2], file = open("/proc/self/exe", O_RDONLY);
    if (is("fifo")) {
        mkfifo("channel", 0600);
        ends[0] = open("channel", O_RDONLY | O_NONBLOCK);
        ends[1] = open("channel", O_WRONLY);
    } else {
        (void)!pipe(ends);
    }
    int is_parent = fork() != 0;
    close(ends[is_parent]);
    if (is_parent) wait(NULL);
    for (;;) {
        off_t at = 0;
        if (is("splice")) splice(file, &at, ends[1], NULL, sizeof block, 0);
        else if (is("sendfile")) sendfile(ends[1], file, &at, sizeof block);
        else (void)!write(ends[1], block, sizeof block);
    }
}

static void wait_on_futex2(void) {
    static uint32_t word;
    struct { uint64_t value, address; uint32_t flags, reserved; } one = {0, (uintptr_t)&word, PRIVATE_U32};
    /* An older kernel refuses the call, and then the next one is tried. */
    if (is("futex_wait")) syscall(FUTEX_WAIT, &word, 0L, 0xffffffffL, PRIVATE_U32, 0L, 0L);
    syscall(FUTEX_WAITV, &one, 1L, 0L, 0L, 0L);
    syscall(SYS_futex, &word, 128, 0, NULL);
}

static void wait_beside_io_uring(void) {
    struct io_uring_params with_thread = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 1};
    sem_t never;
    syscall(SYS_io_uring_setup, 4, &with_thread);
    sem_init(&never, 0, 0);
    sem_wait(&never);
}

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static void *lock_and_leave(void *unused) { pthread_mutex_lock(&ledger); return unused; }

static pthread_once_t once = PTHREAD_ONCE_INIT;
static void configure(void) { pthread_once(&once, configure); }

static void in_forked_child(void) {
    pthread_t thread;
    if (fork()) wait(NULL);
    if (is("once")) configure();
    pthread_create(&thread, NULL, lock_and_leave, NULL);
    pthread_join(thread, NULL);
    pthread_mutex_lock(&ledger);
}

static void poll_nine(void) {
    struct pollfd watched[9];
    for (int i = 0; i < 9; i++) watched[i] = (struct pollfd){0, POLLPRI};
    poll(watched, 9, -1);
}

int main(int argc, char **argv) {
    mode = argv[argc - 1];
    (void)!write(1, "ready\n", 6);
    if (is("splice") || is("sendfile") || is("fifo")) fill_pipe();
    if (is("futex_wait") || is("futex_waitv")) wait_on_futex2();
    if (is("io_uring")) wait_beside_io_uring();
    if (is("once") || is("dead-owner")) in_forked_child();
    if (is("poll")) poll_nine();
    if (is("nanosleep")) syscall(SYS_nanosleep, &(struct timespec){600}, NULL);
    if (is("semop")) semop(semget(IPC_PRIVATE, 1, 0600), &(struct sembuf){0, -1}, 1);
}
