/* The command line, parsed by the table of commands. */
#ifndef LAKEDEX_CLI_USAGE_ARGUMENTS_H
#define LAKEDEX_CLI_USAGE_ARGUMENTS_H

#include "usage/commands.h"

#include <lakedex/lakedex.h>

struct invocation {
    const command *command; /* NULL when the overview of all commands is asked for */
    char **operands;
    size_t operand_count;
    const char *given[FLAG_ID_COUNT]; /* each flag's value, "true" for a switch, or NULL */
    ldx_options *options[TO_COMMAND]; /* by flag_target */

    /* Opened by the commands that need them. */
    ldx_session *session;
    ldx_table *table;
};

/* `words` follow the program's name and end in NULL. They are cut up and reordered. */
void invocation_init(invocation *call, char **words);
void invocation_release(invocation *call);

#endif
