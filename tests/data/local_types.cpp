// Idle threads, beneath templates of the standard library that were made for local types.
#include <condition_variable>
#include <cstdio>
#include <thread>
#include <unistd.h>

static std::mutex mutex;
static std::condition_variable arrived;

namespace {
struct Listener {
    void operator()() { pause(); }
};
}

template <class Step> void repeat(Step step) {
    for (;;) step();
}

void serve() {
    std::unique_lock hold(mutex);
    arrived.wait(hold, [] { return false; });
}

void tick() {
    repeat([] { sleep(60); });
}

int main() {
    std::thread server(serve), ticker(tick), listener(Listener{});
    dprintf(1, "ready\n");
    pause();
}
