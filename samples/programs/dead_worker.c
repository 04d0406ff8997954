/* One of three workers returns early, and the others wait for it at a barrier. */
#include "sample.h"

static pthread_barrier_t step;

OWN_FRAME void *diffuse(void *fails) {
    for (;;) {
        if (fails && !healthy) return NULL;
        if (fails) slow_work();
        pthread_barrier_wait(&step);
    }
}

int main(int argc, char **argv) {
    pthread_t workers[3];
    parse(argc, argv);
    pthread_barrier_init(&step, NULL, 3);
    spawn(tick);
    for (long n = 0; n < 3; n++) pthread_create(&workers[n], NULL, diffuse, (void *)(long)(n == 2));
    ready();
    return pthread_join(workers[0], NULL);
}
