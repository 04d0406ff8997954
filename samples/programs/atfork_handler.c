/* The fork handler joins a worker that needs a lock which the forking thread holds. */
#include "sample.h"

static pthread_mutex_t jobs_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_t worker;

OWN_FRAME void *drain_jobs(void *unused) { pthread_mutex_lock(&jobs_mutex); slow_work(); return unused; }
OWN_FRAME void stop_pool(void) { pthread_join(worker, NULL); }

int main(int argc, char **argv) {
    parse(argc, argv);
    if (!healthy) pthread_mutex_lock(&jobs_mutex);
    worker = spawn(drain_jobs);
    pthread_atfork(stop_pool, NULL, NULL);
    ready();
    return fork() < 0;
}
