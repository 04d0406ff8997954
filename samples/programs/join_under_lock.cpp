// stop() joins the flusher while it holds the mutex that the flusher's wait must retake.
#include <condition_variable>
#include <mutex>
#include <thread>
#include "sample.h"

struct Flusher {
    OWN_FRAME void loop() {
        std::unique_lock lock(mutex);
        changed.wait(lock, [this] { return stopping; });
        lock.unlock();
        slow_work();
    }
    OWN_FRAME void stop() {
        std::unique_lock lock(mutex);
        stopping = true;
        changed.notify_all();
        if (healthy) lock.unlock();
        ready();
        thread.join();
    }
    std::mutex mutex;
    std::condition_variable changed;
    bool stopping = false;
    std::thread thread{&Flusher::loop, this};
};

int main(int argc, char **argv) {
    parse(argc, argv);
    Flusher flusher;
    usleep(100000);
    flusher.stop();
}
