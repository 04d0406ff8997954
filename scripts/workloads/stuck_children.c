/* COUNT forked workers, each of which locks one mutex twice. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;

int main(int argc, char **argv) {
    for (int left = atoi(argv[argc - 1]); left; left--) {
        if (!fork()) {
            pthread_mutex_lock(&cache);
            pthread_mutex_lock(&cache);
        }
    }
    (void)!write(1, "ready\n", 6);
    wait(NULL);
}
