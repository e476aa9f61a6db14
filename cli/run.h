/* The commands that call the library. */
#ifndef LAKEDEX_CLI_RUN_H
#define LAKEDEX_CLI_RUN_H

#include "usage/commands.h"

command_fn run_build, run_search, run_join, run_query, run_info, run_verify, run_eval, run_optimize,
    run_drop, run_gc, run_plan, run_segment_build, run_segment_plan, run_commit, run_plugin_list,
    run_plugin_check;

#endif
