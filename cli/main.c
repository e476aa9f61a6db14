/* The lakedex command. It uses the library through lakedex.h alone. */
#include "console.h"
#include "usage/arguments.h"
#include "usage/help.h"

#include <malloc.h>
#include <string.h>

static int run(invocation *call) {
    bool wants_help = call->given[FLAG_HELP] != NULL;
    if (!call->command) {
        print_overview(wants_help ? results : stderr);
        return wants_help ? EXIT_SUCCESS : EXIT_WRONG_CALL;
    }
    if (wants_help) {
        print_help(call->command);
        return EXIT_SUCCESS;
    }
    console_set_quiet(call->given[FLAG_QUIET] != NULL);
    /* With an arena for each thread, what the cache frees in one is lost to the others. */
    if (call->given[FLAG_MEMORY])
        mallopt(M_ARENA_MAX, 1);
    return call->command->run(call);
}

int main(int count, char **words) {
    console_open();
    int status = EXIT_SUCCESS;
    if (count > 1 && !strcmp(words[1], "--version")) {
        fprintf(results, "lakedex %s\n", ldx_version());
    } else if (count > 1 && !strcmp(words[1], "--complete")) {
        print_candidates(words + 2, count - 2);
    } else {
        invocation call;
        invocation_init(&call, words + 1);
        status = console_close(run(&call));
        invocation_release(&call);
    }
    return console_close(status);
}
