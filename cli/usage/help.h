/* The table of commands as help text, as a manual page and as completion scripts. */
#ifndef LAKEDEX_CLI_USAGE_HELP_H
#define LAKEDEX_CLI_USAGE_HELP_H

#include "usage/commands.h"

#include <stdio.h>

void print_overview(FILE *stream);
void print_help(const command *entry);
/* What may follow on a command line whose last word is still being typed. */
void print_candidates(char *const *words, size_t count);

command_fn print_manual, print_completion;

#endif
