/* accused MODE: healthy programs whose waits have the shape of a deadlock. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int ends[2];
static char byte;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

static void ready(void) { (void)!write(1, "ready\n", 6); }
static void wake(int number) { (void)!write(ends[1], "x", 1); }
static void *load(void *unused) { sleep(600); return unused; }
static void *pass_gate(void *unused) { pthread_mutex_lock(&gate); return unused; }

static void self_pipe(int number) {
    signal(number, wake);
    ready();
    (void)!read(ends[0], &byte, 1);
}

/* The parent keeps its own write end. Only root can see the child's. */
static void undumpable_writer(int leaves_family) {
    if (!fork()) {
        prctl(PR_SET_DUMPABLE, 0);
        if (leaves_family && fork()) _exit(0);
        sleep(20);
        wake(0);
        _exit(0);
    }
    ready();
    (void)!read(ends[0], &byte, 1);
}

/* A second write end is on its way through a socket, to a child that will take it later. */
static void in_flight(void) {
    int sockets[2];
    char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {NULL, 0, &(struct iovec){&byte, 1}, 1, control, sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &ends[1], sizeof(int));
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    sendmsg(sockets[0], &message, 0);
    if (!fork()) {
        close(ends[1]);
        poll(NULL, 0, 600000);
        recvmsg(sockets[1], &message, 0);
        memcpy(&ends[1], CMSG_DATA(rights), sizeof(int));
        wake(0);
        _exit(0);
    }
    ready();
    (void)!read(ends[0], &byte, 1);
}

static void fork_holding_lock(void) {
    pthread_t worker, loader;
    pthread_mutex_lock(&gate);
    if (fork()) pause();
    pthread_create(&worker, NULL, pass_gate, NULL);
    pthread_create(&loader, NULL, load, NULL);
    ready();
    pthread_join(loader, NULL);
    pthread_mutex_unlock(&gate);
}

/* As std::latch waits, with a count that happens to be the thread's own id. */
static void latch(void) {
    static _Alignas(64) int counts[16];
    pthread_t loader;
    pthread_create(&loader, NULL, load, NULL);
    counts[4] = getpid();
    ready();
    syscall(SYS_futex, &counts[4], FUTEX_WAIT, counts[4], NULL);
}

static struct { int state; pthread_t thread; } paused = {2};
static void *park(void *unused) {
    syscall(SYS_futex, &paused.state, FUTEX_WAIT_PRIVATE, 2, NULL);
    return unused;
}

static void beside_pthread(void) {
    pthread_create(&paused.thread, NULL, park, NULL);
    ready();
    sleep(600);
}

static void *post_later(void *done) { sleep(600); sem_post(done); return NULL; }
static void semaphore_on_stack(void) {
    sem_t done;
    pthread_t poster;
    sem_init(&done, 0, 0);
    pthread_create(&poster, NULL, post_later, &done);
    ready();
    sem_wait(&done);
}

int main(int argc, char **argv) {
    if (pipe(ends)) return 1;
    if (!strcmp(argv[1], "self-pipe")) self_pipe(atoi(argv[2]));
    if (!strcmp(argv[1], "undumpable-writer")) undumpable_writer(argc > 2);
    if (!strcmp(argv[1], "fork-holding-lock")) fork_holding_lock();
    if (!strcmp(argv[1], "in-flight")) in_flight();
    if (!strcmp(argv[1], "latch")) latch();
    if (!strcmp(argv[1], "beside-pthread")) beside_pthread();
    if (!strcmp(argv[1], "semaphore-on-stack")) semaphore_on_stack();
}
