/* The fork comes while another thread holds the pool's mutex. The child hangs. */
#include <sys/wait.h>
#include "sample.h"

static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;

OWN_FRAME void *refill_pool(void *unused) {
    pthread_mutex_lock(&pool_mutex);
    if (healthy) pthread_mutex_unlock(&pool_mutex);
    slow_work();
    return unused;
}

OWN_FRAME void serve(void) {
    ready();
    pthread_mutex_lock(&pool_mutex);
    slow_work();
}

int main(int argc, char **argv) {
    parse(argc, argv);
    spawn(refill_pool);
    usleep(100000);
    if (fork() == 0) serve();
    return wait(NULL) < 0;
}
