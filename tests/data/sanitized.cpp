// Uses freed memory or, given an argument, takes two locks in both orders, one after the other.
#include <mutex>
#include <thread>

struct Cache {
    int* value = new int;
    int read() { return *value; }
    void drop() { delete value; }
};

std::mutex left, right;

void both(std::mutex& first, std::mutex& second) {
    std::lock_guard outer(first);
    std::lock_guard inner(second);
}

int main(int count, char**) {
    if (count > 1) {
        std::thread([] { both(left, right); }).join();
        std::thread([] { both(right, left); }).join();
        return 0;
    }
    Cache cache;
    std::thread([&] { cache.drop(); }).join();
    return cache.read();
}
