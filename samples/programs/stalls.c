/* Hangs that give a lead and no finding. In each near miss the same threads are idle. */
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include "sample.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;
static volatile int offset;

OWN_FRAME void ask_licence_server(void) {
    pthread_mutex_lock(&mutex);
    pthread_cond_wait(&answered, &mutex);
}

OWN_FRAME void rebuild_index(void) {
    pthread_mutex_lock(&mutex);
    slow_work();
}

OWN_FRAME void search_index(void) {
    usleep(100000);
    pthread_mutex_lock(&mutex);
}

OWN_FRAME void download_rates(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    char reply;
    bind(server, (void *)&address, size);
    listen(server, 1);
    getsockname(server, (void *)&address, &size);
    connect(client, (void *)&address, size);
    recv(client, &reply, 1, 0);
}

OWN_FRAME void scan_records(void) {
    while (offset < 100) offset += 0;
}

OWN_FRAME void *refresh(void *unused) { rebuild_index(); return unused; }

int main(int argc, char **argv) {
    parse(argc, argv);
    spawn(tick);
    ready();
    if (healthy) poll(NULL, 0, -1);
    if (!strcmp(argv[1], "unanswered")) ask_licence_server();
    if (!strcmp(argv[1], "holder")) spawn(refresh), search_index();
    if (!strcmp(argv[1], "peer")) download_rates();
    if (!strcmp(argv[1], "loop")) scan_records();
}
