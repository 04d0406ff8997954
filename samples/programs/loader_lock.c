/* A plugin's constructor joins a thread that calls dlsym. Built as the host, and with -DPLUGIN. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include "sample.h"

#ifdef PLUGIN
void *volatile hook;

OWN_FRAME static void *find_hook(void *unused) { hook = dlsym(RTLD_DEFAULT, "optional_hook"); return unused; }

OWN_FRAME __attribute__((constructor)) static void start_plugin(void) {
    pthread_t finder = spawn(find_hook);
    ready();
    if (getenv("SAMPLE_IS_HEALTHY")) slow_work();
    else pthread_join(finder, NULL);
}
#else
int main(int argc, char **argv) {
    parse(argc, argv);
    if (healthy) setenv("SAMPLE_IS_HEALTHY", "1", 1);
    return !dlopen(argv[1], RTLD_NOW);
}
#endif
