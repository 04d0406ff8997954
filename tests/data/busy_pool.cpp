// Three workers are stuck in like tasks. With an argument, main waits for the last one's result;
// without, for a result that none of them owes.
#include <cstdio>
#include <future>
#include <thread>

static std::promise<void> subtasks[3];
static std::promise<void> *forgotten;

int main(int count, char **) {
    forgotten = new std::promise<void>;
    std::future<void> results[4] = {forgotten->get_future()};
    for (int i = 1; i <= 3; i++) {
        std::packaged_task<void()> task([i] { subtasks[i - 1].get_future().get(); });
        results[i] = task.get_future();
        std::thread(std::move(task)).detach();
    }
    dprintf(1, "ready\n");
    results[count > 1 ? 3 : 0].get();
}
