/* The text area, in which each string, module and stack is kept once. */

#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

#include "shim.h"

enum {
    MOST_PROBES = 256,
    LONGEST_STRING = 1000,
};

/* Returns the slot that has this hash, or the empty one where it belongs, or -1. */
static long slot_for(uint64_t hash) {
    for (unsigned probe = 0; probe < MOST_PROBES; probe++) {
        long slot = (hash + probe) % COUNT(tables->entries);
        if (!tables->entries[slot].offset || tables->entries[slot].hash == hash)
            return slot;
    }
    return -1;
}

uint32_t known_entry(uint64_t hash) {
    long slot = slot_for(hash);
    return slot < 0 || tables->entries[slot].hash != hash ? 0 : tables->entries[slot].offset;
}

/* The caller fills in all but the header. Two threads may each add the same entry, which is
 * harmless. */
void *new_entry(uint64_t hash, enum entry_type type, size_t size) {
    if (!enter_store())
        return NULL;
    size = (size + 7) & ~(size_t)7;
    long slot = slot_for(hash);
    uint32_t offset = slot < 0 ? 0 : new_text(size);
    struct entry *entry = offset ? (struct entry *)&records->text[offset] : NULL;
    if (entry) {
        *entry = (struct entry){type, size};
        tables->entries[slot].hash = hash;
        tables->entries[slot].offset = offset;
    } else {
        stop_recording(RAN_OUT_OF_ROOM);
    }
    leave_store();
    return entry;
}

static uint64_t hash_of(uint64_t hash, const char *text, size_t length) {
    for (size_t index = 0; index < length; index++)
        hash = (hash ^ (unsigned char)text[index]) * 0x100000001b3;
    return mix(hash, length);
}

uint32_t string_entry(const char *text) {
    size_t length = strnlen(text, LONGEST_STRING);
    uint64_t hash = hash_of(STRING, text, length);
    uint32_t known = known_entry(hash);
    if (known)
        return known;
    struct entry *entry = new_entry(hash, STRING, sizeof *entry + length + 1);
    if (entry)
        memcpy(entry + 1, text, length);
    return offset_of_entry(entry);
}

/* The loader has no name for the executable, and a relative one for what was opened by one. */
static size_t absolute_path(const char *path, char *whole, size_t room) {
    long length = 0;
    if (!*path)
        length = quiet_syscall(SYS_readlinkat, 0, (long)"/proc/self/exe", (long)whole, room, 0, 0);
    else if (*path != '/' &&
             (length = quiet_syscall(SYS_getcwd, (long)whole, room, 0, 0, 0, 0)) > 0)
        whole[length - 1] = '/';
    length = length < 0 ? 0 : length;
    size_t rest = strnlen(path, room - length);
    memcpy(whole + length, path, rest);
    return length + rest;
}

uint32_t module_entry(uintptr_t bias, const char *path) {
    uint64_t hash = hash_of(mix(MODULE, bias), path, strlen(path));
    uint32_t known = known_entry(hash);
    if (known)
        return known;
    char whole[LONGEST_STRING];
    size_t length = absolute_path(path, whole, sizeof whole);
    struct module_entry *entry = new_entry(hash, MODULE, sizeof *entry + length + 1);
    if (entry) {
        entry->bias = bias;
        memcpy(entry->path, whole, length);
    }
    return offset_of_entry(entry);
}
