__attribute__((weak)) void loading_register(void);

__attribute__((constructor)) static void loading_constructor(void) {
    if (loading_register) loading_register();
}
