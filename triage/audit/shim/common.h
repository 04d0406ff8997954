/* Small tools that every file of the shim uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
/* For a wrapper that passes its call on in a way that a sanitizer would spoil. */
#define FORWARDING EXPORTED __attribute__((no_sanitize("address", "undefined")))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define SLOW_PATH __attribute__((noinline, cold))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The definition that the program would have called without us. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *real;                                                             \
        real ? real : (real = next_definition(#name));                                             \
    })

/* Where a wrapper was called. The depth tells apart most callers of one helper function. */
struct site {
    const void *caller;
    uint64_t key;
};
#define HERE site_at(__builtin_return_address(0), __builtin_frame_address(0))

static inline uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash * 0xff51afd7ed558ccd ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 29);
}

static inline struct site site_at(const void *caller, const void *depth) {
    return (struct site){caller, mix((uintptr_t)caller, (uintptr_t)depth)};
}

struct range {
    uintptr_t start, end;
};

static inline bool is_within(struct range range, const void *address) {
    return (uintptr_t)address - range.start < range.end - range.start;
}
