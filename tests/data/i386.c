/* A 32-bit program with no C library, which waits on a futex for ever. */
static int word;

static void call(int number, int first, int second, int third) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third), "S"(0));
}

void _start(void) {
    call(4, 1, (int)"ready\n", 6);
    call(240, (int)&word, 128, 0);
}
