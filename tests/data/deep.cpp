// DEPTH CHILDREN: each child takes a lock, descends, and takes it again.
#include <cstdio>
#include <mutex>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

std::mutex store;

void record_leaf() { std::lock_guard<std::mutex> guard(store); }
void walk(int depth) { depth ? walk(depth - 1) : record_leaf(); }

void save_all(int depth) {
    std::lock_guard<std::mutex> guard(store);
    walk(depth);
}

int main(int, char **argv) {
    for (int left = std::stoi(argv[2]); left; left--)
        if (!fork()) save_all(std::stoi(argv[1]));
    std::puts("ready");
    std::fflush(stdout);
    wait(nullptr);
}
