/* across MODE: two processes that share locks or a socket. In the near miss the child is only slow. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include "sample.h"

static pthread_mutex_t *shared;
static char folder[] = "/tmp/across-XXXXXX";
static int files[2][2], ends[2]; /* files: by process, then by file */

OWN_FRAME void take_mutexes(int side) {
    pthread_mutex_lock(&shared[side]);
    usleep(200000);
    if (healthy && side) slow_work();
    pthread_mutex_lock(&shared[!side]);
}

OWN_FRAME void take_files(int side) {
    flock(files[side][side], LOCK_EX);
    usleep(200000);
    if (healthy && side) slow_work();
    flock(files[side][!side], LOCK_EX);
}

OWN_FRAME void read_greeting(int fd) {
    char greeting;
    (void)!read(fd, &greeting, 1);
}

OWN_FRAME void shake_hands(int side) {
    close(ends[!side]);
    if (healthy && side) for (volatile int busy = 1; busy;) {}
    read_greeting(ends[side]);
    (void)!write(ends[side], "!", 1);
}

OWN_FRAME void update_slot(int side) {
    if (!side) usleep(200000);
    pthread_mutex_lock(&shared[0]);
    if (healthy) slow_work();
    _exit(0);
}

static void make_shared(void) {
    pthread_mutexattr_t across;
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&across);
    pthread_mutexattr_setpshared(&across, PTHREAD_PROCESS_SHARED);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (chdir(mkdtemp(folder))) abort();
    for (int each = 0; each < 2; each++) {
        const char *name = each ? "journal" : "index";
        pthread_mutex_init(&shared[each], &across);
        for (int side = 0; side < 2; side++) files[side][each] = open(name, O_CREAT | O_RDWR, 0600);
        unlink(name);
    }
    rmdir(folder);
}

int main(int argc, char **argv) {
    parse(argc, argv);
    make_shared();
    int side = fork() == 0;
    close(files[!side][0]), close(files[!side][1]);
    spawn(tick);
    if (!side) ready();
    if (!strcmp(argv[1], "mutexes")) take_mutexes(side);
    if (!strcmp(argv[1], "files")) take_files(side);
    if (!strcmp(argv[1], "socket")) shake_hands(side);
    if (!strcmp(argv[1], "exit")) update_slot(side);
}
