// A static's destructor sets the stop flag and joins, but does not wake the worker to see it.
#include <condition_variable>
#include <mutex>
#include <thread>
#include "sample.h"

struct Spooler {
    OWN_FRAME void print_jobs() {
        std::unique_lock lock(mutex);
        changed.wait(lock, [this] { return stopping; });
        lock.unlock();
        slow_work();
    }
    OWN_FRAME ~Spooler() {
        { std::lock_guard lock(mutex); stopping = true; }
        if (healthy) changed.notify_all();
        ready();
        thread.join();
    }
    std::mutex mutex;
    std::condition_variable changed;
    bool stopping = false;
    std::thread thread{&Spooler::print_jobs, this};
} spooler;

int main(int argc, char **argv) {
    parse(argc, argv);
    spawn(tick);
    usleep(100000);
}
