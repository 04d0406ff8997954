// Each request holds one of two connections and asks for a second. The near miss has three.
#include <semaphore.h>
#include "sample.h"

static sem_t connections;
static pthread_barrier_t each_has_one;

OWN_FRAME void load_prices() {
    while (sem_wait(&connections)) {}
    usleep(10000);
    sem_post(&connections);
}

OWN_FRAME void *serve_requests(void *unused) {
    sem_wait(&connections);
    pthread_barrier_wait(&each_has_one);
    for (;;) load_prices();
    return unused;
}

int main(int argc, char **argv) {
    parse(argc, argv);
    sem_init(&connections, 0, healthy ? 3 : 2);
    pthread_barrier_init(&each_has_one, nullptr, 2);
    spawn(tick);
    pthread_t first = spawn(serve_requests);
    spawn(serve_requests);
    ready();
    return pthread_join(first, nullptr);
}
