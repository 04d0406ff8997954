/* The test that pytest is running, which it keeps in the environment. We follow its writes, since
   a getenv could meet another thread's setenv. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

static const char variable[] = "PYTEST_CURRENT_TEST";
static char name[1000];

static void note_test(const char *value) {
    snprintf(name, sizeof name, "%s", value ? value : "");
    if (tables)
        tables->test = 0;
}

void inherit_test_name(void) {
    note_test(getenv(variable));
}

uint32_t current_test(void) {
    if (!tables->test && *name)
        tables->test = string_entry(name);
    return tables->test;
}

EXPORTED int setenv(const char *key, const char *value, int overwrites) {
    int result = REAL(setenv)(key, value, overwrites);
    if (result == 0 && !strcmp(key, variable))
        note_test(value);
    return result;
}

EXPORTED int unsetenv(const char *key) {
    int result = REAL(unsetenv)(key);
    if (result == 0 && !strcmp(key, variable))
        note_test(NULL);
    return result;
}
