/* A thread ends on an error path with the mutex still locked. */
#include "sample.h"

static pthread_mutex_t stats_mutex = PTHREAD_MUTEX_INITIALIZER;

OWN_FRAME void *roll_stats(void *unused) {
    pthread_mutex_lock(&stats_mutex);
    if (healthy) slow_work();
    return unused;
}

OWN_FRAME void print_stats(void) { ready(); pthread_mutex_lock(&stats_mutex); }

int main(int argc, char **argv) {
    parse(argc, argv);
    spawn(roll_stats);
    usleep(100000);
    print_stats();
}
