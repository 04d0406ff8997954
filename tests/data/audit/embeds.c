/* Starts Python without its signal handlers, twice, and unloads it each time. */
#include <dlfcn.h>
#include <signal.h>

#include "scenes.h"

MUTEXES(host);

int main(int count, char **words) {
    signal(SIGINT, SIG_DFL);
    for (int round = 0; round < 2; round++) {
        void *python = dlopen(words[1], RTLD_NOW);
        ((void (*)(int))dlsym(python, "Py_InitializeEx"))(0);
        ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))("import _thread\nwith _thread.RLock(): pass");
        if (signal(SIGINT, SIG_DFL) != SIG_DFL) return 1;
        ((void (*)(void))dlsym(python, "Py_Finalize"))();
        dlclose(python);
        NEST(host_a, host_b);
    }
    return 0;
}
