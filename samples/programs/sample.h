/* Each sample hangs, or with the argument `healthy` does nearly the same and does not. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, optimize("no-optimize-sibling-calls")))

static int healthy;

static inline void parse(int argc, char **argv) { healthy = !strcmp(argv[argc - 1], "healthy"); }
static inline void ready(void) { (void)!write(1, "ready\n", 6); }
static inline void slow_work(void) { sleep(600); }

static inline pthread_t spawn(void *(*function)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    return thread;
}

/* What real programs have beside a hang. It must not change the answer. */
static inline void *tick(void *unused) { for (;;) usleep(100000); return unused; }
