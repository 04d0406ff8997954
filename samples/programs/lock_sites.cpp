// lock_sites MODE: the lock is taken several calls above the one that blocks.
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include "sample.h"

static pthread_barrier_t each_has_one;

struct Account {
    std::mutex m;
    long cents = 0;
    OWN_FRAME void deposit() {
        std::lock_guard lock(m);
        cents++;
    }
};

OWN_FRAME void audit(Account &to) {
    pthread_barrier_wait(&each_has_one);
    to.deposit();
}

OWN_FRAME void transfer(Account &from, Account &to) {
    std::unique_lock lock(from.m);
    from.cents--;
    if (healthy) lock.unlock();
    audit(to);
}

// Readers leave no trace in the lock itself.
struct Index {
    std::shared_mutex m;
    OWN_FRAME void store() {
        std::unique_lock write(m);
    }
    OWN_FRAME void find() {
        std::shared_lock read(m);
        if (healthy) read.unlock();
        store();
    }
    OWN_FRAME void scan() {
        std::shared_lock read(m);
        slow_work();
    }
};

// Nor does the holder of a spin lock.
struct Spin {
    std::atomic<bool> taken{false};
    void lock() { while (taken.exchange(true)) std::this_thread::yield(); }
    void unlock() { taken = false; }
};

struct Arena {
    Spin spin;
    OWN_FRAME void grow() {
        std::lock_guard lock(spin);
    }
    OWN_FRAME void allocate() {
        std::unique_lock lock(spin);
        if (healthy) lock.unlock();
        grow();
    }
};

int main(int argc, char **argv) {
    parse(argc, argv);
    std::string mode = argv[1];
    spawn(tick);
    pthread_barrier_init(&each_has_one, NULL, 2);
    ready();
    if (mode == "accounts") {
        auto *one = new Account, *other = new Account;
        std::thread(transfer, std::ref(*one), std::ref(*other)).detach();
        transfer(*other, *one);
    } else if (mode == "readers") {
        auto *index = new Index;
        std::thread(&Index::scan, index).detach();
        usleep(100000);
        index->find();
    } else {
        (new Arena)->allocate();
    }
    slow_work();
}
