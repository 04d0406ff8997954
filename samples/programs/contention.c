/* Never hangs: four busy threads take turns at one mutex. */
#include "sample.h"

static pthread_mutex_t digest_mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned digest;

OWN_FRAME void *hash_requests(void *unused) {
    for (;;) {
        pthread_mutex_lock(&digest_mutex);
        for (unsigned round = 0; round < 2000000; round++) digest = digest * 33 + round;
        pthread_mutex_unlock(&digest_mutex);
    }
    return unused;
}

int main(int argc, char **argv) {
    parse(argc, argv);
    for (int count = 0; count < 3; count++) spawn(hash_requests);
    ready();
    hash_requests(NULL);
}
