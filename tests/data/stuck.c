/* Each mode is stuck for ever, in a wait that also looks like rest. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

static void ready(void) { (void)!write(1, "ready\n", 6); }

static void wait_here(int unused) {
    for (;;) sleep(1);
}

OWN_FRAME static int fault(volatile int *nowhere) {
    signal(SIGSEGV, wait_here);
    ready();
    return *nowhere;
}

OWN_FRAME static void fifo(void) {
    mkfifo("requests", 0600);
    ready();
    open("requests", O_RDONLY);
}

static void do_nothing(int unused) {}

OWN_FRAME static void pipes(void) {
    int up[2], down[2];
    (void)!pipe(up), (void)!pipe(down);
    int is_child = fork() == 0;
    close(is_child ? down[1] : up[1]);
    struct pollfd peer = {is_child ? down[0] : up[0], POLLIN};
    if (!is_child) ready();
    poll(&peer, 1, -1);
}

static atomic_int first, second;

OWN_FRAME static void take(atomic_int *lock) {
    while (atomic_exchange(lock, 1))
        usleep(1000);
}

static void *take_backwards(void *unused) {
    take(&second);
    usleep(100000);
    take(&first);
    return unused;
}

OWN_FRAME static void backoff(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, take_backwards, NULL);
    take(&first);
    usleep(100000);
    ready();
    take(&second);
}

static volatile int is_done;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static void *work(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_cond_wait(&never, &mutex);
    is_done = 1;
    return unused;
}

OWN_FRAME static void flag(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    ready();
    while (!is_done)
        usleep(100000);
}

/* The parent of a vfork sleeps in a system call that is no kind of wait. */
OWN_FRAME static void system_call(void) {
    ready();
    if (vfork() == 0) syscall(SYS_pause);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "fault")) return fault(NULL);
    if (!strcmp(argv[1], "fifo")) fifo();
    if (!strcmp(argv[1], "pipes-and-handler")) signal(SIGCHLD, do_nothing);
    if (!strncmp(argv[1], "pipes", 5)) pipes();
    if (!strcmp(argv[1], "backoff")) backoff();
    if (!strcmp(argv[1], "flag")) flag();
    if (!strcmp(argv[1], "system-call")) system_call();
}
