/* A thread holds a mutex while it waits at a futex of its own making, for the mutex's next owner. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include "sample.h"

static pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER;
static int published;

OWN_FRAME void *publish(void *unused) {
    pthread_mutex_lock(&queue_mutex);
    published = 1;
    syscall(SYS_futex, &published, FUTEX_WAKE_PRIVATE, 1);
    slow_work();
    return unused;
}

OWN_FRAME void consume(void) {
    if (!healthy) pthread_mutex_lock(&queue_mutex);
    spawn(publish);
    ready();
    for (;;) syscall(SYS_futex, &published, FUTEX_WAIT_PRIVATE, published, NULL);
}

int main(int argc, char **argv) { parse(argc, argv); consume(); }
