/* The one table of commands and flags, from which parsing, --help, completion and the manual page
 * are all made. */
#ifndef LAKEDEX_CLI_USAGE_COMMANDS_H
#define LAKEDEX_CLI_USAGE_COMMANDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_NAME = 32 }; /* of a command or a flag */

/* In the order that help lists them. */
typedef enum flag_id {
    FLAG_VECTOR,
    FLAG_QUERIES,
    FLAG_LIKE_ROW,
    FLAG_EXCLUDE_SELF,
    FLAG_TEXT,
    FLAG_TEXT_COLUMN,
    FLAG_TEXT_WEIGHT,
    FLAG_MATCH,
    FLAG_OPERATORS,
    FLAG_LABELS,
    FLAG_ID_COLUMN,
    FLAG_K,
    FLAG_WITHIN,
    FLAG_OFFSET,
    FLAG_GROUP_BY,
    FLAG_WHERE,
    FLAG_PARAM,
    FLAG_SELECT,
    FLAG_RECALL,
    FLAG_EXACT,
    FLAG_REFINE,
    FLAG_SAMPLES,
    FLAG_COUNT,
    FLAG_LIMIT,
    FLAG_TIMEOUT,
    FLAG_TYPE,
    FLAG_METRIC,
    FLAG_NAME,
    FLAG_SHARD_ROWS,
    FLAG_TASKS,
    FLAG_PARTITION,
    FLAG_REPLACE,
    FLAG_IF_LATEST,
    FLAG_SIDECAR,
    FLAG_NATIVE,
    FLAG_PURGE,
    FLAG_TARGET_BYTES,
    FLAG_OLDER_THAN,
    FLAG_DRY_RUN,
    FLAG_OPTION,
    FLAG_FORMAT,
    FLAG_EXPLAIN,
    FLAG_AT,
    FLAG_INDEX_LOCATION,
    FLAG_CATALOG,
    FLAG_CATALOG_OPTION,
    FLAG_THREADS,
    FLAG_MEMORY,
    FLAG_TEMP_DIR,
    FLAG_CACHE_DIR,
    FLAG_CACHE_DIR_BYTES,
    FLAG_STORAGE,
    FLAG_PLUGIN,
    FLAG_JSON,
    FLAG_QUIET,
    FLAG_HELP,
    FLAG_ID_COUNT
} flag_id;

/* Whose options a flag goes into, under its name with underscores. */
typedef enum flag_target { TO_CALL, TO_TABLE, TO_SESSION, TO_COMMAND } flag_target;

typedef struct flag {
    const char *name;
    const char *value; /* its placeholder; NULL for a switch */
    const char *help;
    flag_target target;
    char letter;
    bool repeats;
    const char *choices; /* the usual values, with spaces between */
} flag;

typedef struct invocation invocation;
/* Returns the exit status. */
typedef int command_fn(invocation *call);

typedef struct command {
    const char *name;     /* one word or two */
    const char *operands; /* a last one that ends in "..." repeats; those in [] go together */
    const char *summary;
    const char *details;
    const char *example;
    const flag_id *flags; /* up to FLAG_HELP, which every command takes */
    command_fn *run;
    const char *choices; /* of its operand, where that is not a path */
} command;

extern const flag FLAGS[FLAG_ID_COUNT];
extern const command COMMANDS[];
extern const size_t COMMAND_COUNT;

extern const char ABOUT[];
extern const char CONVENTIONS[];

/* Names and meanings of environment variables, up to a NULL name. */
extern const char *const VARIABLES[][2];

/* `word` is such as "-k" or "--where". FLAG_ID_COUNT, which no command takes, if there is none. */
flag_id flag_named(const char *word);

bool command_takes(const command *entry, flag_id id);

#endif
