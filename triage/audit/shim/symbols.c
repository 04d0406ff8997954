/* Finds functions in the loaded modules. dlsym cannot do it for us: it is one of those that we
   wrap, it takes the loader lock, and it may call an allocator that takes a mutex. */

#include <elf.h>
#include <link.h>

#include "shim.h"

enum {
    HIDDEN_VERSION = 0x8000 /* VERSYM_HIDDEN: kept for old programs only */
};

#pragma weak _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak)); /* musl's name for it */

struct symbols {
    const ElfW(Sym) * table;
    const char *names;
    const ElfW(Half) * versions;
    const uint32_t *gnu_hash, *old_hash;
};

static const struct link_map *first_module(void) {
    return &_dl_debug_addr ? _dl_debug_addr->r_map : _r_debug.r_map;
}

static const void *dynamic_entry(const struct link_map *module, long tag) {
    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place, and musl does not. */
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const void *)(address < module->l_addr ? address + module->l_addr : address);
    }
    return NULL;
}

/* A sanitizer calls dlsym before its own strcmp works. */
static bool is_same(const char *one, const char *other) {
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

static bool defines(const struct symbols *symbols, uint32_t index, const char *name) {
    const ElfW(Sym) *symbol = &symbols->table[index];
    return symbol->st_shndx != SHN_UNDEF && is_same(symbols->names + symbol->st_name, name) &&
           !(symbols->versions && symbols->versions[index] & HIDDEN_VERSION);
}

/* The table has a header of four words, a Bloom filter, the buckets, and then their chains. */
static uint32_t search_gnu_hash(const struct symbols *symbols, const char *name) {
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t bucket_count = symbols->gnu_hash[0], first_hashed = symbols->gnu_hash[1];
    const uint32_t *buckets = symbols->gnu_hash + 4 + 2 * symbols->gnu_hash[2];
    const uint32_t *chains = buckets + bucket_count;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        if (defines(symbols, index, name))
            return index;
        bool ends_chain = chains[index - first_hashed] & 1;
        if (ends_chain)
            break;
    }
    return 0;
}

static uint32_t search_all(const struct symbols *symbols, const char *name) {
    for (uint32_t index = 1; symbols->old_hash && index < symbols->old_hash[1]; index++)
        if (defines(symbols, index, name))
            return index;
    return 0;
}

static void *definition_from(const struct link_map *module, const char *name, size_t *size) {
    for (; module; module = module->l_next) {
        struct symbols symbols = {
            .table = dynamic_entry(module, DT_SYMTAB),
            .names = dynamic_entry(module, DT_STRTAB),
            .versions = dynamic_entry(module, DT_VERSYM),
            .gnu_hash = dynamic_entry(module, DT_GNU_HASH),
            .old_hash = dynamic_entry(module, DT_HASH),
        };
        uint32_t index =
            symbols.gnu_hash ? search_gnu_hash(&symbols, name) : search_all(&symbols, name);
        if (index && size)
            *size = symbols.table[index].st_size;
        if (index)
            return (void *)(module->l_addr + symbols.table[index].st_value);
    }
    return NULL;
}

void *first_definition(const char *name, size_t *size) {
    return definition_from(first_module(), name, size);
}

/* Unlike RTLD_NEXT, it also looks in what was loaded privately, as an extension's libstdc++ is. */
void *next_definition(const char *name) {
    const struct link_map *ours = first_module();
    while (ours && ours->l_ld != _DYNAMIC)
        ours = ours->l_next;
    return ours ? definition_from(ours->l_next, name, NULL) : NULL;
}
