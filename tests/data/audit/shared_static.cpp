// ThreadSanitizer must still learn that a static is made before another thread reads it.
#include <cstdlib>
#include <thread>
#include <unistd.h>

static int value() {
    static int *made = new int(std::rand() % 1);
    return *made;
}

int main() {
    std::thread late([] { usleep(100000), std::exit(value()); });
    value();
    late.join();
}
