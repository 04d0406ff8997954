/* Exits with status 9 if anything disturbs it. Threads come and go; signals are counted. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

static char block[1 << 20];
static int ends[2];
static _Atomic int signals;

static void *blocked_write(void *unused) { (void)!write(ends[1], block, sizeof block); _exit(9); }
static void *blocked_epoll(void *unused) { epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, -1); _exit(9); }
static void *brief(void *unused) { usleep(300); return NULL; }
static void *idle(void *unused) { for (;;) pause(); }
static void *churn(void *unused) {
    for (pthread_t thread;;) pthread_create(&thread, NULL, brief, NULL), pthread_join(thread, NULL);
}
static void count(int number) { signals++; }

int main(void) {
    pthread_t thread;
    sigset_t counted;
    sigemptyset(&counted), sigaddset(&counted, SIGRTMIN);
    signal(SIGRTMIN, count);
    (void)!pipe(ends);
    for (int i = 0; i < 200; i++) pthread_create(&thread, NULL, idle, NULL);
    pthread_sigmask(SIG_BLOCK, &counted, NULL);
    pthread_create(&thread, NULL, blocked_write, NULL);
    pthread_create(&thread, NULL, blocked_epoll, NULL);
    pthread_create(&thread, NULL, churn, NULL);
    dprintf(1, "ready\n");
    while (getchar() != EOF) dprintf(1, "%d\n", signals);
}
