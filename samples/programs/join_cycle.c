/* Three stages each wait for the next. In the near miss, the last one is working. */
#include "sample.h"

static pthread_t stages[3];
static pthread_barrier_t started;

OWN_FRAME void *read_stage(void *x) { pthread_barrier_wait(&started); pthread_join(stages[1], NULL); return x; }
OWN_FRAME void *sort_stage(void *x) { pthread_barrier_wait(&started); pthread_join(stages[2], NULL); return x; }
OWN_FRAME void *write_stage(void *x) {
    pthread_barrier_wait(&started);
    if (healthy) slow_work();
    else pthread_join(stages[0], NULL);
    return x;
}

int main(int argc, char **argv) {
    parse(argc, argv);
    pthread_barrier_init(&started, NULL, 4);
    stages[0] = spawn(read_stage), stages[1] = spawn(sort_stage), stages[2] = spawn(write_stage);
    pthread_barrier_wait(&started);
    ready();
    pause();
}
