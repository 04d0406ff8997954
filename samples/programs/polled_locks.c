/* Two locks in opposite orders, by threads that never sleep in a lock: they spin, or they retry. */
#include "sample.h"

static pthread_spinlock_t spin[2];
static pthread_mutex_t mutex[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t each_has_one;
static int spins;

#define TAKE_BOTH(first, second)                                      \
    if (spins) pthread_spin_lock(&spin[first]);                       \
    else pthread_mutex_lock(&mutex[first]);                           \
    pthread_barrier_wait(&each_has_one);                              \
    if (healthy) slow_work();                                         \
    if (spins) pthread_spin_lock(&spin[second])

OWN_FRAME void *rotate(void *unused) {
    TAKE_BOTH(0, 1);
    while (pthread_mutex_trylock(&mutex[1])) usleep(5000);
    return unused;
}

OWN_FRAME void *expire(void *unused) {
    TAKE_BOTH(1, 0);
    for (;;) {
        if (pthread_mutex_trylock(&mutex[0]) == 0) break;
        usleep(5000);
    }
    return unused;
}

int main(int argc, char **argv) {
    parse(argc, argv);
    spins = !strcmp(argv[1], "spin");
    for (int n = 0; n < 2; n++) pthread_spin_init(&spin[n], PTHREAD_PROCESS_PRIVATE);
    pthread_barrier_init(&each_has_one, NULL, 2);
    spawn(tick);
    pthread_t first = spawn(rotate);
    spawn(expire);
    ready();
    return pthread_join(first, NULL);
}
