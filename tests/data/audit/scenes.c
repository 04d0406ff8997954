/* Hazards, and beside each a look-alike whose name begins with `safe`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#include "scenes.h"

MUTEXES(plain);
SCENE(plain_first) { NEST(plain_a, plain_b); }
SCENE(plain_second) { NEST(plain_b, plain_a); }

MUTEXES(alone);
SCENE(safe_alone_first) { NEST(alone_a, alone_b), NEST(alone_b, alone_a); }
SCENE(safe_alone_second) { LOCK(&alone_a), UNLOCK(&alone_a); }

MUTEXES(gated);
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
SCENE(safe_gated_first) { pthread_rwlock_wrlock(&gate), NEST(gated_a, gated_b), pthread_rwlock_unlock(&gate); }
SCENE(safe_gated_second) { pthread_rwlock_rdlock(&gate), NEST(gated_b, gated_a), pthread_rwlock_unlock(&gate); }

MUTEXES(ajar);
SCENE(ajar_first) { pthread_rwlock_rdlock(&gate), NEST(ajar_a, ajar_b), pthread_rwlock_unlock(&gate); }
SCENE(ajar_second) { pthread_rwlock_rdlock(&gate), NEST(ajar_b, ajar_a), pthread_rwlock_unlock(&gate); }

/* The gate is let go before the second lock is asked for. */
MUTEXES(early);
SCENE(early_first) { LOCK(&plain_a), LOCK(&early_a), UNLOCK(&plain_a), LOCK(&early_b), UNLOCK(&early_b), UNLOCK(&early_a); }
SCENE(early_second) { LOCK(&plain_a), NEST(early_b, early_a), UNLOCK(&plain_a); }

MUTEXES(tried);
SCENE(safe_tried_first) { NEST(tried_a, tried_b); }
SCENE(safe_tried_second) { LOCK(&tried_b), pthread_mutex_trylock(&tried_a), UNLOCK(&tried_a), UNLOCK(&tried_b); }

static pthread_rwlock_t left = PTHREAD_RWLOCK_INITIALIZER, right = PTHREAD_RWLOCK_INITIALIZER;
#define READ_BOTH(a, b) (pthread_rwlock_rdlock(&a), pthread_rwlock_rdlock(&b), pthread_rwlock_unlock(&b), pthread_rwlock_unlock(&a))
SCENE(safe_readers_first) { READ_BOTH(left, right), READ_BOTH(left, left); }
SCENE(safe_readers_second) { READ_BOTH(right, left), pthread_rwlock_wrlock(&left), pthread_rwlock_unlock(&left); }

static pthread_rwlock_t fair = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
SCENE(reread_first) { READ_BOTH(fair, fair); }
SCENE(reread_second) { pthread_rwlock_wrlock(&fair), pthread_rwlock_unlock(&fair); }

MUTEXES(reused);
SCENE(safe_reused_first) { NEST(reused_a, reused_b), reused_b = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }
SCENE(safe_reused_second) { NEST(reused_b, reused_a); }

MUTEXES(staged);
SCENE(safe_staged_first) { NEST(staged_a, staged_b); }
SCENE(safe_staged_second) { NEST(staged_b, staged_a); }
SCENE(nothing) {}

MUTEXES(phased);
static pthread_barrier_t barrier;
#define MEET pthread_barrier_wait(&barrier)
SCENE(safe_phased_first) { for (int i = 0; i < 9; i++) NEST(phased_a, phased_b), MEET, MEET; }
SCENE(safe_phased_second) { for (int i = 0; i < 9; i++) MEET, NEST(phased_b, phased_a), MEET; }

/* Both come after the barrier, and the first has arrived again before the second looks. */
MUTEXES(abreast);
static int is_abreast;
SCENE(abreast_first) { MEET, NEST(abreast_a, abreast_b), raise_flag(&is_abreast), MEET; }
SCENE(abreast_second) { MEET, await_flag(&is_abreast), NEST(abreast_b, abreast_a), MEET; }

static struct { pthread_mutex_t mutex; pthread_cond_t filled; int items; } queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
static void put(void) { LOCK(&queue.mutex), queue.items++, pthread_cond_signal(&queue.filled), UNLOCK(&queue.mutex); }
static void get(void) {
    LOCK(&queue.mutex);
    while (!queue.items) pthread_cond_wait(&queue.filled, &queue.mutex);
    queue.items--;
    UNLOCK(&queue.mutex);
}
MUTEXES(queued);
SCENE(safe_queued_first) { NEST(queued_a, queued_b), put(); }
SCENE(safe_queued_second) { get(), NEST(queued_b, queued_a); }

MUTEXES(producers);
SCENE(producers_first) { NEST(producers_a, producers_b), put(); }
SCENE(producers_second) { put(), NEST(producers_b, producers_a); }

MUTEXES(posted);
static sem_t posted;
SCENE(safe_posted_first) { NEST(posted_a, posted_b), sem_post(&posted); }
SCENE(safe_posted_second) { sem_wait(&posted), NEST(posted_b, posted_a); }

MUTEXES(piped);
static int ends[2];
SCENE(safe_piped_first) { NEST(piped_a, piped_b); if (write(ends[1], "x", 1) != 1) abort(); }
SCENE(safe_piped_second) { char byte; if (read(ends[0], &byte, 1) != 1) abort(); NEST(piped_b, piped_a); }

MUTEXES(retaken);
SCENE(retaken_first) { NEST(retaken_a, retaken_b); }
SCENE(retaken_second) {
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    LOCK(&retaken_a), LOCK(&retaken_b);
    pthread_cond_timedwait(&never, &retaken_a, &(struct timespec){0, 0});
    UNLOCK(&retaken_b), UNLOCK(&retaken_a);
}

static pthread_mutex_t forks[5];
static int has_dined[5];
static void *dining_philosopher(void *seat) {
    long number = (long)seat;
    if (number) await_flag(&has_dined[number - 1]);
    NEST(forks[number], forks[(number + 1) % 5]);
    raise_flag(&has_dined[number]);
    return NULL;
}
static void dine(void) {
    pthread_t threads[5];
    for (long seat = 0; seat < 5; seat++) pthread_create(&threads[seat], NULL, dining_philosopher, (void *)seat);
    for (long seat = 0; seat < 5; seat++) pthread_join(threads[seat], NULL);
}

MUTEXES(joined);
SCENE(joined_first) { LOCK(&joined_a), UNLOCK(&joined_a); }
SCENE(joined_second) {
    struct actor worker = {joined_first, NULL, 0, 0};
    pthread_create(&worker.thread, NULL, act, &worker);
    await_flag(&worker.has_ended);
    LOCK(&joined_a), pthread_join(worker.thread, NULL), UNLOCK(&joined_a);
}
SCENE(safe_joined_first) { LOCK(&joined_b), UNLOCK(&joined_b), sem_post(&posted); }
SCENE(safe_joined_second) {
    struct actor worker = {safe_joined_first, NULL, 0, 0};
    pthread_create(&worker.thread, NULL, act, &worker);
    sem_wait(&posted);
    LOCK(&joined_b), pthread_join(worker.thread, NULL), UNLOCK(&joined_b);
}

MUTEXES(signalled);
static void signalled_handler(int number) { LOCK(&signalled_a), UNLOCK(&signalled_a); }
static void safe_signalled_handler(int number) { LOCK(&signalled_b), UNLOCK(&signalled_b); }
SCENE(signalled_first) { signal(SIGUSR1, signalled_handler), LOCK(&signalled_a), UNLOCK(&signalled_a), raise(SIGUSR1); }
SCENE(safe_signalled_first) {
    sigset_t one;
    sigemptyset(&one), sigaddset(&one, SIGUSR2);
    LOCK(&signalled_b), UNLOCK(&signalled_b);
    signal(SIGUSR2, safe_signalled_handler);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
    LOCK(&signalled_b), raise(SIGUSR2), UNLOCK(&signalled_b);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
}

MUTEXES(flagged);
static pthread_once_t once = PTHREAD_ONCE_INIT;
SCENE(flagged_callback) { LOCK(&flagged_a), UNLOCK(&flagged_a); }
SCENE(flagged_first) { pthread_once(&once, flagged_callback); }
SCENE(flagged_second) { LOCK(&flagged_a), pthread_once(&once, flagged_callback), UNLOCK(&flagged_a); }

MUTEXES(passed);
static pthread_once_t passed = PTHREAD_ONCE_INIT;
SCENE(safe_passed_callback) { LOCK(&passed_a), UNLOCK(&passed_a); }
SCENE(safe_passed_first) { pthread_once(&passed, safe_passed_callback); }
SCENE(safe_passed_second) { safe_passed_first(), LOCK(&passed_a), safe_passed_first(), UNLOCK(&passed_a); }

/* Many threads come and go between the two orders. */
MUTEXES(veteran);
static int has_served, may_retire;
SCENE(veteran_first) { NEST(veteran_a, veteran_b), raise_flag(&has_served), await_flag(&may_retire); }
SCENE(veteran_second) {
    await_flag(&has_served);
    for (int i = 0; i < 70; i++) play(nothing, nothing, 0);
    NEST(veteran_b, veteran_a), raise_flag(&may_retire);
}

MUTEXES(loading);
static const char *plugin;
void loading_register(void) { LOCK(&loading_a), UNLOCK(&loading_a); }
SCENE(loading_first) { if (!dlopen(plugin, RTLD_NOW)) abort(); LOCK(&loading_b), UNLOCK(&loading_b); }
SCENE(loading_second) { LOCK(&loading_a), dlsym(RTLD_DEFAULT, "main"), UNLOCK(&loading_a); }
SCENE(safe_loading_second) { LOCK(&loading_b), dlsym(RTLD_DEFAULT, "main"), UNLOCK(&loading_b); }
SCENE(loading_both) { loading_second(), safe_loading_second(); }

MUTEXES(forked);
SCENE(forked_first) { NEST(forked_a, forked_b); }
SCENE(forked_second) { NEST(forked_b, forked_a); }

int main(int count, char **words) {
    plugin = words[1];
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&posted, 0, 0);
    if (pipe(ends)) abort();
    IN_TURN(plain), IN_TURN(safe_alone), IN_TURN(safe_gated), IN_TURN(ajar), IN_TURN(early);
    IN_TURN(safe_tried), IN_TURN(safe_readers), IN_TURN(reread), IN_TURN(safe_reused);
    IN_TURN(safe_queued), IN_TURN(producers), IN_TURN(safe_posted), IN_TURN(safe_piped);
    IN_TURN(retaken), IN_TURN(flagged), AT_ONCE(safe_phased), AT_ONCE(abreast);
    play(safe_staged_first, nothing, 0), play(nothing, safe_staged_second, 0);
    IN_TURN(safe_passed), AT_ONCE(veteran);
    play(loading_first, loading_both, 1);
    dine(), joined_second(), safe_joined_second(), signalled_first(), safe_signalled_first();
    if (fork() == 0) {
        IN_TURN(forked);
        _exit(0);
    }
    int status;
    return wait(&status) < 0 || status;
}
