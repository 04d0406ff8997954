/* The main thread exits, and the one that is left locks a mutex twice. */
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void *lock_twice(void *unused) {
    pthread_mutex_lock(&mutex);
    dprintf(1, "ready\n");
    pthread_mutex_lock(&mutex);
    return unused;
}

int main(void) {
    pthread_create(&(pthread_t){0}, NULL, lock_twice, NULL);
    pthread_exit(NULL);
}
