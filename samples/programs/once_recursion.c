/* Setting up the colour table looks a colour up. */
#include "sample.h"

static pthread_once_t palette_once = PTHREAD_ONCE_INIT;
int colour(int name);
static int background;

OWN_FRAME void build_palette(void) {
    ready();
    if (healthy) slow_work();
    else background = colour(0);
}

OWN_FRAME int colour(int name) {
    pthread_once(&palette_once, build_palette);
    return name + background;
}

OWN_FRAME void *paint(void *unused) { usleep(50000); colour(2); return unused; }

int main(int argc, char **argv) {
    parse(argc, argv);
    if (healthy) spawn(paint);
    return colour(1);
}
