/* The file that holds the records, the lock around it, and the pools that records come from. */

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "shim.h"

enum {
    POPULATE_WRITE = 23, /* MADV_POPULATE_WRITE, from Linux 5.14 */
    CHUNK = 1 << 14,
    FIRST_SWEEP = 1 << 12,
    MOST_EXECS = 1000, /* of one process, each of which has a file */
    SPINS = 50,
    YIELDS = 200,
    NAPS = 3000, /* of a millisecond */
};

struct records *records;
struct tables *tables;

static char folder[PATH_MAX / 2], file_path[sizeof folder + 32];
static bool is_entered, is_sweep_due;

/* Unlike libc's own functions, it is no cancellation point and leaves errno alone. */
long quiet_syscall(long number, long first, long second, long third, long fourth, long fifth,
                   long sixth) {
    int saved = errno;
    long result = REAL(syscall)(number, first, second, third, fourth, fifth, sixth);
    result = result == -1 ? -errno : result;
    errno = saved;
    return result;
}

/* Returns false once it has waited too long. A signal handler may have stopped the other thread
   for good, and the audit must not be what makes a program hang. */
bool back_off(unsigned tries) {
    static const struct timespec nap = {.tv_nsec = 1000000};
    if (tries >= SPINS + YIELDS)
        quiet_syscall(SYS_nanosleep, (long)&nap, 0, 0, 0, 0, 0);
    else if (tries >= SPINS)
        quiet_syscall(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
    return recording.is_on && tries < SPINS + YIELDS + NAPS;
}

static void *zeroed_pages(void *address, size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *pages = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, size, MADV_DONTDUMP);
    madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

/* The file is made at the first record, so a process that takes no lock leaves none. */
bool reserve_store(const char *path) {
    if (strlen(path) >= sizeof folder)
        return false;
    strcpy(folder, path);
    records = zeroed_pages(NULL, sizeof *records);
    tables = zeroed_pages(NULL, sizeof *tables);
    return records && tables;
}

bool detach_store_after_fork(void) {
    is_entered = is_sweep_due = false;
    return zeroed_pages(records, sizeof *records) && zeroed_pages(tables, sizeof *tables);
}

/* A write to a page that the disk has no room for would kill the program with SIGBUS. */
static bool has_room_for(const void *start, size_t size) {
    uintptr_t page = (uintptr_t)start & -(uintptr_t)sysconf(_SC_PAGESIZE);
    long result =
        quiet_syscall(SYS_madvise, page, (uintptr_t)start - page + size, POPULATE_WRITE, 0, 0, 0);
    return result == 0 || result == -EINVAL;
}

static int new_file(void) {
    long file = -EEXIST;
    for (int count = 0; file == -EEXIST && count < MOST_EXECS; count++) {
        snprintf(file_path, sizeof file_path, "%s/%d.%d", folder, (int)getpid(), count);
        file = quiet_syscall(SYS_openat, AT_FDCWD, (long)file_path,
                             O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600, 0, 0);
    }
    return file;
}

SLOW_PATH static bool open_file(void) {
    int saved = errno;
    struct rlimit size_limit; /* to pass it raises SIGXFSZ */
    bool may_grow =
        getrlimit(RLIMIT_FSIZE, &size_limit) == 0 && size_limit.rlim_cur >= sizeof *records;
    int file = new_file();
    bool is_mapped = file >= 0 && may_grow && ftruncate(file, sizeof *records) == 0 &&
                     mmap(records, sizeof *records, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                          file, 0) != MAP_FAILED;
    quiet_syscall(SYS_close, file, 0, 0, 0, 0, 0);
    madvise(records, sizeof *records, MADV_RANDOM); /* no read-ahead of the file's holes */
    madvise(records, sizeof *records, MADV_DONTDUMP);
    recording.is_on = is_mapped && has_room_for(records, sizeof(struct header));
    if (recording.is_on)
        records->header = (struct header){getpid(), 0, 1, 1, 1, sizeof(struct entry)};
    else
        zeroed_pages(records, sizeof *records);
    errno = saved;
    return recording.is_on;
}

void discard_store(void) {
    quiet_syscall(SYS_unlinkat, AT_FDCWD, (long)file_path, 0, 0, 0, 0);
}

void note_gap(enum gap gap) {
    __atomic_fetch_or(&records->header.gaps, gap, __ATOMIC_RELAXED);
}

/* To go on with some events missing would lose what separates two orders, and accuse them. */
void stop_recording(enum gap gap) {
    if (recording.is_on)
        note_gap(gap);
    recording.is_on = false;
}

static void plan_sweep(struct pool *pool, uint32_t most) {
    uint32_t doubled = 2 * pool->live + FIRST_SWEEP;
    uint32_t nearly_full = most - most / 16;
    /* Once sweeps free little, they would only cost time. */
    pool->sweep_at = doubled < nearly_full          ? doubled
                     : pool->live < most - most / 8 ? nearly_full
                                                    : most;
}

static void plan_next_sweep(void) {
    plan_sweep(&tables->locks, MOST_LOCKS);
    plan_sweep(&tables->requests, MOST_REQUESTS);
    plan_sweep(&tables->clocks, MOST_CLOCKS);
    is_sweep_due = false;
}

bool enter_store(void) {
    for (unsigned tries = 0; __atomic_exchange_n(&is_entered, true, __ATOMIC_ACQUIRE); tries++) {
        if (!back_off(tries)) {
            stop_recording(WAS_HELD_UP);
            return false;
        }
    }
    if (!recording.is_on || (!records->header.pid && !open_file())) {
        leave_store();
        return false;
    }
    /* Here no new record is still waiting to be linked. */
    if (is_sweep_due) {
        sweep();
        plan_next_sweep();
    }
    return true;
}

void leave_store(void) {
    __atomic_store_n(&is_entered, false, __ATOMIC_RELEASE);
}

/* Takes `count` items that were never used from the end of an area. */
static uint32_t extend(struct pool *pool, uint32_t *used, uint32_t count, const void *area,
                       size_t item_size, uint32_t most) {
    uint32_t first = *used;
    while (first + count > pool->reserved) {
        const char *chunk = (const char *)area + pool->reserved * item_size;
        uint32_t items = CHUNK / item_size;
        if (pool->reserved + items > most || !has_room_for(chunk, items * item_size)) {
            stop_recording(RAN_OUT_OF_ROOM);
            return 0;
        }
        pool->reserved += items;
    }
    *used += count;
    return first;
}

static uint32_t counted(struct pool *pool, uint32_t id) {
    is_sweep_due |= ++pool->live > pool->sweep_at;
    return id;
}

uint32_t new_lock(void) {
    struct pool *pool = &tables->locks;
    uint32_t id = pool->free;
    if (id)
        pool->free = lock_record(id)->next;
    else
        id = extend(pool, &records->header.locks_used, 1, records->locks, sizeof(struct lock),
                    MOST_LOCKS);
    return counted(pool, id);
}

void free_lock(uint32_t id) {
    if (lock_record(id)->has_channel)
        tables->channels[id] = (struct channel){0};
    *lock_record(id) = (struct lock){.next = tables->locks.free};
    tables->locks.free = id;
    tables->locks.live--;
}

uint32_t new_request(void) {
    struct pool *pool = &tables->requests;
    uint32_t id = pool->free;
    if (id)
        pool->free = records->requests[id].next;
    else
        id = extend(pool, &records->header.requests_used, 1, records->requests,
                    sizeof(struct request), MOST_REQUESTS);
    return counted(pool, id);
}

void free_request(uint32_t id) {
    records->requests[id] = (struct request){.next = tables->requests.free};
    tables->requests.free = id;
    tables->requests.live--;
}

uint32_t new_clock(void) {
    struct pool *pool = &tables->clocks;
    uint32_t id = pool->free;
    if (id)
        pool->free = records->clocks[id].epochs[0];
    else
        id = extend(pool, &records->header.clocks_used, 1, records->clocks, sizeof(struct clock),
                    MOST_CLOCKS);
    return counted(pool, id);
}

void free_clock(uint32_t id) {
    records->clocks[id].epochs[0] = tables->clocks.free;
    tables->clocks.free = id;
}

uint32_t new_text(uint32_t size) {
    return extend(&tables->text, &records->header.text_used, size, records->text, 1, TEXT_SIZE);
}
