/* A handler logs while the code that it interrupted is logging. */
#include <signal.h>
#include "sample.h"

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;

OWN_FRAME void write_log(int interrupted) {
    pthread_mutex_lock(&log_mutex);
    if (interrupted) raise(SIGHUP);
    pthread_mutex_unlock(&log_mutex);
}

OWN_FRAME void on_hangup(int number) {
    ready();
    if (healthy) slow_work();
    else write_log(!number);
}

int main(int argc, char **argv) {
    parse(argc, argv);
    signal(SIGHUP, on_hangup);
    write_log(1);
}
