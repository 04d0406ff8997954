// Both workers wait for subtasks that are queued behind them. The near miss has a third.
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include "sample.h"

static std::mutex mutex;
static std::condition_variable queued;
static std::deque<std::packaged_task<void()>> tasks;
static pthread_barrier_t both_running;

OWN_FRAME void run_tasks() {
    for (;;) {
        std::unique_lock lock(mutex);
        queued.wait(lock, [] { return !tasks.empty(); });
        auto task = std::move(tasks.front());
        tasks.pop_front();
        lock.unlock();
        task();
    }
}

std::future<void> submit(void (*function)()) {
    std::lock_guard lock(mutex);
    queued.notify_one();
    return tasks.emplace_back(function).get_future();
}

OWN_FRAME void bake_tile() { slow_work(); }

OWN_FRAME void bake_map() {
    pthread_barrier_wait(&both_running);
    submit(bake_tile).get();
}

int main(int argc, char **argv) {
    parse(argc, argv);
    pthread_barrier_init(&both_running, nullptr, 2);
    for (int count = healthy ? 3 : 2; count > 0; count--) std::thread(run_tasks).detach();
    auto first = submit(bake_map), second = submit(bake_map);
    ready();
    first.get();
}
