// Units and locales refer to each other, and two threads start from different ends.
#include "sample.h"

static pthread_barrier_t both_begun;
int units(), locales();

OWN_FRAME int load_units() { pthread_barrier_wait(&both_begun); return locales() + 1; }
OWN_FRAME int load_locales() {
    pthread_barrier_wait(&both_begun);
    ready();
    if (healthy) slow_work();
    return healthy ? 1 : units() + 1;
}
OWN_FRAME int units() { static int count = load_units(); return count; }
OWN_FRAME int locales() { static int count = load_locales(); return count; }
OWN_FRAME void *format_price(void *) { return (void *)(long)locales(); }

int main(int argc, char **argv) {
    parse(argc, argv);
    pthread_barrier_init(&both_begun, nullptr, 2);
    spawn(format_price);
    return units();
}
