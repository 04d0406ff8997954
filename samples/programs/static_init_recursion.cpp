// The registry's constructor registers a default type, which asks for the registry.
#include "sample.h"

struct Registry {
    Registry();
    int types = 0;
};

OWN_FRAME Registry &registry() {
    static Registry instance;
    return instance;
}

OWN_FRAME void register_default_type() { registry().types++; }

OWN_FRAME Registry::Registry() {
    ready();
    healthy ? slow_work() : register_default_type();
}

OWN_FRAME void *look_up_type(void *) {
    usleep(50000);
    if (healthy) registry();
    slow_work();
    return nullptr;
}

int main(int argc, char **argv) {
    parse(argc, argv);
    // Until a process has had a second thread, libstdc++ throws instead of waiting.
    if (strcmp(argv[argc - 1], "single")) spawn(look_up_type);
    return registry().types;
}
