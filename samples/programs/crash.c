/* A null record is read. */
#include "sample.h"

OWN_FRAME int record_size(const volatile int *record) { return *record; }

int main(int argc, char **argv) {
    parse(argc, argv);
    ready();
    if (healthy) slow_work();
    return record_size(healthy ? &argc : NULL);
}
