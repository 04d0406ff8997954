// latch|semaphore|barrier: one thread waits for another that does not exist.
#include <barrier>
#include <cstdio>
#include <latch>
#include <semaphore>
#include <string>

std::latch loaded{2};
std::binary_semaphore turn{0};
std::barrier<> round_done{2};

int main(int, char **argv) {
    std::string mode = argv[1];
    std::puts("ready");
    std::fflush(stdout);
    if (mode == "latch") loaded.arrive_and_wait();
    if (mode == "semaphore") turn.acquire();
    round_done.arrive_and_wait();
}
