/* libFuzzer's entry points, for the target that FUZZ_TARGET names. Time is CPU time, so a
 * busy machine does as much work and finds no false hangs. */
#include "fuzz.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

enum { SECONDS_FOR_AN_INPUT = 10 };

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static fuzz_fn *target;
static long seconds; /* FUZZ_SECONDS, or 0 to run until stopped */

static void report_hang(int signal) {
    (void)signal;
    fuzz_finding("one input took too long", "");
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *asked = getenv("FUZZ_SECONDS");
    seconds = asked ? strtol(asked, NULL, 10) : 0;
    target = fuzz_target(getenv("FUZZ_TARGET"));
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = report_hang}, NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {SECONDS_FOR_AN_INPUT}}, NULL);
    target(&(ldx_context){0}, (ldx_bytes){data, size});
    /* libFuzzer takes this signal as a request to finish. */
    if (seconds > 0 && clock() / CLOCKS_PER_SEC >= seconds)
        raise(SIGUSR1);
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
