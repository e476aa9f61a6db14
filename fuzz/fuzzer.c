/* libFuzzer's entry points, for the target that FUZZ_TARGET names. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static fuzz_fn *target(void) {
    static fuzz_fn *chosen;
    if (!chosen)
        chosen = fuzz_target(getenv("FUZZ_TARGET"));
    return chosen;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target()(&(ldx_context){0}, (ldx_bytes){data, size});
    return 0;
}

/* Changes only the subject of a packed folder. Three times in four it keeps the size, since a file
 * whose offsets all move, or that differs from its recorded size, is refused at the door. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    ldx_bytes subject = fuzz_store_mount((ldx_bytes){data, size});
    size_t kept = subject.size > 0 ? size - subject.size : 0;
    if (seed % 4 == 0 || size == 0 || size > room)
        return kept + LLVMFuzzerMutate(data + kept, size - kept, room - kept);
    /* A window, so that bytes erased in it move nothing outside. */
    size_t start = kept + seed / 4 % (size - kept), window = LDX_MIN(size - start, 64);
    LLVMFuzzerMutate(data + start, window, window);
    return size;
}
