/* Healthy: main joins a worker, which waits for a job that another thread will bring. */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static int jobs;

static void *worker(void *unused) {
    pthread_mutex_lock(&mutex);
    while (!jobs) pthread_cond_wait(&has_job, &mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void *bring_job(void *unused) {
    sleep(600);
    pthread_mutex_lock(&mutex);
    jobs++;
    pthread_cond_signal(&has_job);
    pthread_mutex_unlock(&mutex);
    return unused;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, worker, NULL);
    pthread_create(&second, NULL, bring_job, NULL);
    (void)!write(1, "ready\n", 6);
    return pthread_join(first, NULL);
}
