// Erasing a session under the lock runs its destructor, which counts the sessions.
#include <memory>
#include <mutex>
#include <vector>
#include "sample.h"

struct Session { ~Session(); };

struct SessionTable {
    static OWN_FRAME size_t count() {
        std::lock_guard lock(mutex);
        return sessions.size();
    }
    static OWN_FRAME void close_last() {
        std::unique_lock lock(mutex);
        auto last = std::move(sessions.back());
        if (healthy) lock.unlock();
        last.reset();
    }
    static inline std::mutex mutex;
    static inline std::vector<std::unique_ptr<Session>> sessions;
};

OWN_FRAME Session::~Session() {
    ready();
    if (SessionTable::count()) slow_work();
}

int main(int argc, char **argv) {
    parse(argc, argv);
    SessionTable::sessions.push_back(std::make_unique<Session>());
    SessionTable::close_last();
}
