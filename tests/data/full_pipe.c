/* One thread fills a pipe while another computes: in this process, or in a child that will read. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char block[1 << 20];
static int ends[2];

static void *send_block(void *unused) { return (void *)write(ends[1], block, sizeof block); }
static void compute(void) { for (volatile unsigned long n = 0; n < 1ul << 38; n++) {} }

int main(int count, char **arguments) {
    pthread_t sender;
    (void)!pipe(ends);
    int has_child = !strcmp(arguments[1], "child");
    if (has_child && !fork()) {
        close(ends[1]);
        compute();
        return read(ends[0], block, sizeof block) < 0;
    }
    if (has_child) close(ends[0]);
    pthread_create(&sender, NULL, send_block, NULL);
    dprintf(1, "ready\n");
    if (!has_child) compute();
    pthread_join(sender, NULL);
}
