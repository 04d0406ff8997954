/* A cache miss under the read lock stores the missing entry. */
#include "sample.h"

static pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;

OWN_FRAME void *store(void *unused) {
    pthread_rwlock_wrlock(&cache_lock);
    pthread_rwlock_unlock(&cache_lock);
    return unused;
}

OWN_FRAME void fetch(void) {
    pthread_rwlock_rdlock(&cache_lock);
    ready();
    if (healthy) spawn(store), slow_work();
    else store(NULL);
    pthread_rwlock_unlock(&cache_lock);
}

int main(int argc, char **argv) { parse(argc, argv); fetch(); }
