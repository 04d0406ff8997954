/* churn KIND COUNT: goes through many locks or threads, with a hazard halfway. */
#include <stdlib.h>
#include <string.h>

#include "scenes.h"

MUTEXES(amid);
SCENE(amid_first) { NEST(amid_a, amid_b); }
SCENE(amid_second) { NEST(amid_b, amid_a); }

MUTEXES(global);
SCENE(request) { NEST(global_a, global_b); }

static void churn(const char *kind, long count) {
    for (long round = 0; round < count; round++) {
        pthread_mutex_t *fresh = calloc(1, sizeof *fresh);
        if (!strcmp(kind, "threads")) play(request, request, 0);
        else if (!strcmp(kind, "outer")) NEST(*fresh, global_a);
        else NEST(global_a, *fresh);
        if (strcmp(kind, "kept")) free(fresh);
    }
}

int main(int count, char **words) {
    churn(words[1], atol(words[2]) / 2);
    IN_TURN(amid);
    churn(words[1], atol(words[2]) / 2);
    return 0;
}
