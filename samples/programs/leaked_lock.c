/* An early return skips the unlock, and its thread goes back to its loop. */
#include <poll.h>
#include "sample.h"

static pthread_mutex_t accounts_mutex = PTHREAD_MUTEX_INITIALIZER;

OWN_FRAME int find_account(int id) {
    pthread_mutex_lock(&accounts_mutex);
    if (id < 0 && !healthy) return -1;
    pthread_mutex_unlock(&accounts_mutex);
    return 0;
}

OWN_FRAME void open_account(void) { find_account(1); }
OWN_FRAME void *handle_client(void *unused) { open_account(); return unused; }

int main(int argc, char **argv) {
    parse(argc, argv);
    spawn(tick);
    find_account(-1);
    spawn(handle_client);
    ready();
    for (;;) poll(NULL, 0, -1);
}
