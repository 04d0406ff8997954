/* inheriting [self]: priority-inheritance mutexes in a cycle, or one taken twice. */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t motor, sensor;
static pthread_barrier_t each_has_one;

static void take_both(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first);
    pthread_barrier_wait(&each_has_one);
    /* If both close the cycle at once, the kernel may refuse both. */
    if (first == &sensor) usleep(100000);
    pthread_mutex_lock(second);
}

static void *steer(void *unused) { take_both(&motor, &sensor); return unused; }

int main(int argc, char **argv) {
    pthread_mutexattr_t inheriting;
    pthread_t thread;
    pthread_mutexattr_init(&inheriting);
    pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&motor, &inheriting);
    pthread_mutex_init(&sensor, &inheriting);
    pthread_barrier_init(&each_has_one, NULL, argc > 1 ? 1 : 2);
    if (argc == 1) pthread_create(&thread, NULL, steer, NULL);
    (void)!write(1, "ready\n", 6);
    take_both(&sensor, argc > 1 ? &sensor : &motor);
}
