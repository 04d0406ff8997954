/* Two threads take the index and the journal in opposite orders. The near miss gives up in time. */
#include <stdlib.h>
#include <time.h>
#include "sample.h"

static pthread_mutex_t index_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t journal_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t each_has_one;

OWN_FRAME void *insert(void *unused) {
    pthread_mutex_lock(&index_mutex);
    pthread_barrier_wait(&each_has_one);
    pthread_mutex_lock(&journal_mutex);
    return unused;
}

OWN_FRAME void *compact(void *unused) {
    pthread_mutex_lock(&journal_mutex);
    pthread_barrier_wait(&each_has_one);
    ready();
    struct timespec deadline = {time(NULL) + 600, 0};
    if (healthy) pthread_mutex_timedlock(&index_mutex, &deadline);
    else pthread_mutex_lock(&index_mutex);
    pthread_mutex_unlock(&journal_mutex);
    return unused;
}

OWN_FRAME void *query(void *unused) { pthread_mutex_lock(&index_mutex); return unused; }

int main(int argc, char **argv) {
    parse(argc, argv);
    pthread_barrier_init(&each_has_one, NULL, 3);
    pthread_t first = spawn(insert);
    spawn(compact);
    pthread_barrier_wait(&each_has_one);
    for (int bystanders = argc > 1 ? atoi(argv[1]) : 0; bystanders > 0; bystanders--) spawn(query);
    return pthread_join(first, NULL);
}
