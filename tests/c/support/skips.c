/* Under CI=true a test that calls skip() fails. The linker sends cmocka's function here. */
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

void __real__skip(const char *file, int line);
void __wrap__skip(const char *file, int line);

void __wrap__skip(const char *file, int line) {
    const char *ci = getenv("CI");
    if (ci && strcmp(ci, "true") == 0) {
        print_error("CI runs every test, so this one may not skip\n");
        _fail(file, line);
    }
    __real__skip(file, line);
}
