// Prints what a program can observe of the calls that the shim wraps. It has no hazard.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <future>
#include <mutex>
#include <stdexcept>

#include "scenes.h"

static pthread_mutex_t *made(void *memory, int type, int robust, int shared) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robust);
    pthread_mutexattr_setpshared(&attributes, shared);
    pthread_mutex_init((pthread_mutex_t *)memory, &attributes);
    return (pthread_mutex_t *)memory;
}

static int fails_once() {
    static int calls;
    if (!calls++) throw std::runtime_error("first");
    return calls;
}

static int with_static() {
    static int value = fails_once();
    return value;
}

// The exception leaves the flag, so this thread does not hold it when it takes the mutex.
static std::once_flag flag;
static std::mutex after_flag;
SCENE(safe_thrown_first) {
    try {
        std::call_once(flag, [] { throw std::runtime_error("again"); });
    } catch (const std::exception &error) {
        std::printf("once: %s\n", error.what());
    }
    std::lock_guard<std::mutex> guard(after_flag);
}
SCENE(safe_thrown_second) {
    std::lock_guard<std::mutex> guard(after_flag);
    std::call_once(flag, [] { std::puts("once: ran"); });
}

// The second waits in the kernel, which is all that shows of a promise.
MUTEXES(promised);
static std::promise<void> promise;
static std::future<void> future = promise.get_future();
static int is_about_to_wait;
SCENE(safe_promised_first) { await_flag(&is_about_to_wait), usleep(300000), NEST(promised_a, promised_b), promise.set_value(); }
SCENE(safe_promised_second) { raise_flag(&is_about_to_wait), future.wait(), NEST(promised_b, promised_a); }

int main() {
    static pthread_mutex_t checked, robust, recursive;
    errno = EDOM;
    made(&checked, PTHREAD_MUTEX_ERRORCHECK, 0, 0);
    int results[] = {UNLOCK(&checked), LOCK(&checked), LOCK(&checked), pthread_mutex_trylock(&checked), UNLOCK(&checked), errno};
    for (int result : results) std::printf("checked: %d\n", result);

    made(&recursive, PTHREAD_MUTEX_RECURSIVE, 0, 0);
    for (int level = 0; level < 100; level++) std::printf("%d", LOCK(&recursive));
    for (int level = 0; level < 101; level++) std::printf("%d", UNLOCK(&recursive));

    made(&robust, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, 0);
    std::thread([] { LOCK(&robust); }).join();
    std::printf("\nrobust: %d\n", LOCK(&robust));

    void *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutex_t *shared = made(page, PTHREAD_MUTEX_NORMAL, 0, PTHREAD_PROCESS_SHARED), before = *shared;
    LOCK(shared), UNLOCK(shared);
    std::printf("shared: %d\n", std::memcmp(shared, &before, sizeof before));

    try {
        with_static();
    } catch (const std::exception &error) {
        std::printf("static: %s, %d, %d\n", error.what(), with_static(), with_static());
    }
    IN_TURN(safe_thrown);
    AT_ONCE(safe_promised);

    // It is found through this program's own RUNPATH.
    std::printf("dlopen: %d\n", dlopen("libbeside.so", RTLD_LAZY) != nullptr);
    std::printf("dlerror: %s\n", dlsym(RTLD_NEXT, "no_such_name") ? "" : std::strrchr(dlerror(), ':'));
    std::printf("next descriptor: %d\n", open("/dev/null", O_RDONLY));
    return 7;
}
