/* The signal comes before the wait, which tests no state. */
#include "sample.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t loaded = PTHREAD_COND_INITIALIZER;

OWN_FRAME void *load(void *unused) {
    if (healthy) slow_work();
    pthread_cond_signal(&loaded);
    return unused;
}

OWN_FRAME void await_load(void) {
    pthread_mutex_lock(&mutex);
    ready();
    pthread_cond_wait(&loaded, &mutex);
}

int main(int argc, char **argv) {
    parse(argc, argv);
    spawn(load);
    usleep(100000);
    await_load();
}
