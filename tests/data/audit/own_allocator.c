/* Its malloc takes a mutex, and it gives libgcc frames as a JIT does. Then unwinding allocates. */
#include <execinfo.h>
#include <stdint.h>

#include "scenes.h"

void *__libc_malloc(size_t size);
void __register_frame(void *frames);

MUTEXES(heap);
void *malloc(size_t size) {
    LOCK(&heap_a);
    heap_b = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER, LOCK(&heap_b), UNLOCK(&heap_b);
    void *block = __libc_malloc(size);
    UNLOCK(&heap_a);
    return block;
}

int main(void) {
    /* A CIE with no augmentation, an FDE for 16 bytes at address 4096, and the end. */
    static uint32_t frames[] = {12, 0, 0x78010001, 16, 20, 20, 4096, 0, 16, 0, 0};
    void *stack[8];
    alarm(20);
    __register_frame(frames);
    return backtrace(stack, 8) < 1;
}
