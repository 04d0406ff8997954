/* run_tasks hands a task to a thread of its own, and spins until that is done. */
#include <pthread.h>
#include <stdatomic.h>

static atomic_int is_done;

static void *work(void *task) {
    ((void (*)(void))task)();
    is_done = 1;
    return NULL;
}

void run_tasks(void (*task)(void)) {
    pthread_t worker;
    if (task) pthread_create(&worker, NULL, work, task);
    while (!is_done) {}
}
