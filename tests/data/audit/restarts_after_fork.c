/* Its fork handler is registered before the shim's, as a linked library's is, and starts a thread. */
#include <sys/wait.h>

#include "scenes.h"

MUTEXES(pool);
SCENE(safe_work) { usleep(2000), NEST(pool_a, pool_b); }
static struct actor worker = {safe_work, NULL, 0, 0};

static void restart(void) { pthread_create(&worker.thread, NULL, act, &worker); }
static void early(void) { pthread_atfork(NULL, NULL, restart); }
__attribute__((section(".preinit_array"), used)) static void (*const before_libraries)(void) = early;

int main(void) {
    int status = 0;
    safe_work();
    for (int child = 0; child < 10 && !status; child++) {
        if (fork() == 0) _exit(pthread_join(worker.thread, NULL));
        wait(&status);
    }
    return status != 0;
}
