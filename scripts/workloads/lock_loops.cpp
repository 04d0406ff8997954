// lock_loops bare|fresh COUNT: takes one mutex that many times, or a new one each time.
#include <memory>
#include <mutex>
#include <string>
#include <thread>

static std::mutex mutex;
long total;

static void bare(long count) {
    for (long round = 0; round < count; round++) {
        std::lock_guard guard(mutex);
        total++;
    }
}

static void fresh(long count) {
    for (long round = 0; round < count; round++) {
        auto own = std::make_unique<std::mutex>();
        std::lock_guard guard(*own);
        total++;
    }
}

int main(int, char **words) {
    // glibc skips its atomic instructions in a program that has only one thread.
    std::thread(std::string(words[1]) == "bare" ? bare : fresh, std::stol(words[2])).join();
}
