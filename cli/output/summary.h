/* Reports in words, for people. */
#ifndef LAKEDEX_CLI_OUTPUT_SUMMARY_H
#define LAKEDEX_CLI_OUTPUT_SUMMARY_H

#include <jansson.h>

typedef void summary_fn(const json_t *report);

summary_fn summarize_commit, summarize_drop, summarize_optimize, summarize_verify, summarize_gc,
    summarize_info, summarize_eval, summarize_relevance, summarize_plugins, summarize_checks;

/* Prints the lines of "explain", if there are any, to standard error. */
void print_explanation(const json_t *report);

#endif
