// A guard is held over a wait on a condition whose own mutex no statement or guard shows.
#include <cstdio>
#include <mutex>
#include <pthread.h>
#include <thread>
#include <unistd.h>

std::mutex table;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;

[[gnu::noinline]] void begin_waiting() { pthread_mutex_lock(&gate); }

[[gnu::noinline]] void await_opening() {
    begin_waiting();
    for (;;) pthread_cond_wait(&opened, &gate);
}

[[gnu::noinline]] void reload() {
    std::lock_guard lock(table);
    await_opening();
}

int main() {
    std::thread(reload).detach();
    usleep(100000);
    puts("ready");
    fflush(stdout);
    std::lock_guard lock(table);
}
