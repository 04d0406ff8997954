/* A scene is a pair of functions, NAME_first and NAME_second, each on a thread of its own. The
   second starts once the first has ended, in a way that the audit cannot see, so none ever hangs. */
#include <pthread.h>
#include <unistd.h>

#define LOCK pthread_mutex_lock
#define UNLOCK pthread_mutex_unlock
#define MUTEXES(name) \
    static pthread_mutex_t name##_a = PTHREAD_MUTEX_INITIALIZER, name##_b = PTHREAD_MUTEX_INITIALIZER
#define NEST(outer, inner) (LOCK(&outer), LOCK(&inner), UNLOCK(&inner), UNLOCK(&outer))
#define SCENE(name) static __attribute__((noinline)) void name(void)

struct actor {
    void (*part)(void);
    struct actor *after;
    int has_ended;
    pthread_t thread;
};

static inline void await_flag(int *flag) {
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) usleep(200);
}

static inline void raise_flag(int *flag) { __atomic_store_n(flag, 1, __ATOMIC_RELEASE); }

static void *act(void *data) {
    struct actor *actor = (struct actor *)data;
    if (actor->after) await_flag(&actor->after->has_ended);
    actor->part();
    raise_flag(&actor->has_ended);
    return NULL;
}

static inline void play(void (*first)(void), void (*second)(void), int takes_turns) {
    struct actor one = {first, NULL, 0, 0}, other = {second, takes_turns ? &one : NULL, 0, 0};
    pthread_create(&one.thread, NULL, act, &one);
    pthread_create(&other.thread, NULL, act, &other);
    pthread_join(one.thread, NULL);
    pthread_join(other.thread, NULL);
}

#define IN_TURN(name) play(name##_first, name##_second, 1)
#define AT_ONCE(name) play(name##_first, name##_second, 0)
