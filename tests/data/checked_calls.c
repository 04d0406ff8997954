/* checked_calls MODE: repeats one long call, and prints a line each time that it is cut short. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define SIZE (64 << 20)

static int ends[2];
static char piece[65536];

static void *drain(void *unused) { for (;;) (void)!read(ends[0], piece, sizeof piece); }
static void *feed(void *unused) { for (;;) (void)!write(ends[1], piece, sizeof piece); }

__attribute__((noinline)) static void compute(long milliseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < milliseconds);
}

int main(int argc, char **argv) {
    char *mode = argv[1], *buffer = calloc(1, SIZE);
    int zeros = open("/dev/zero", O_RDONLY), events = epoll_create1(0);
    int receives = !strcmp(mode, "receive"), writes = !strcmp(mode, "write");
    pthread_t peer;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (receives || writes) pthread_create(&peer, NULL, writes ? drain : feed, NULL);
    (void)!write(1, "ready\n", 6);
    for (;;) {
        struct epoll_event event;
        if (argc > 2) compute(atol(argv[2])); /* between the calls */
        int whole = receives ? recv(ends[0], buffer, SIZE, MSG_WAITALL) == SIZE
                  : writes ? write(ends[1], buffer, SIZE) == SIZE
                  : !strcmp(mode, "epoll") ? epoll_wait(events, &event, 1, 1) == 0
                  : read(zeros, buffer, SIZE) == SIZE;
        if (!whole) (void)!write(1, "cut short\n", 10);
    }
}
