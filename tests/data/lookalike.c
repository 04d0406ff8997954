/* Locks of other makes, with data behind them that looks like a glibc mutex whose owner is gone. */
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

_Alignas(8) static unsigned locks[2][12] = {{2, 0, 4000000, 1}, {2, 0, 4000000, 1}};

static void *as_rust(void *unused) {
    for (;;) syscall(SYS_futex, locks[0], FUTEX_WAIT_BITSET_PRIVATE, 2, NULL, NULL, ~0);
}

static void *as_glib(void *unused) {
    for (;;) syscall(SYS_futex, locks[1], FUTEX_WAIT_PRIVATE, 2, NULL);
}

int main(void) {
    pthread_create(&(pthread_t){0}, NULL, as_rust, NULL);
    pthread_create(&(pthread_t){0}, NULL, as_glib, NULL);
    dprintf(1, "ready\n");
    sleep(600);
}
