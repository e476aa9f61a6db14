/* The table functions. Binding opens the tables and learns the columns; the scan makes the call. */
#ifndef LAKEDEX_DUCKDB_FUNCTIONS_H
#define LAKEDEX_DUCKDB_FUNCTIONS_H

#include "open_tables.h"

typedef struct sql_function {
    const char *name;
    const char *call; /* as ldx_options_keys names it */
    bool has_column;
    void (*bind)(duck_handle bind);
} sql_function;

extern const sql_function SEARCH, JOIN, QUERY, INFO;

/* One use of a function in a statement. */
typedef struct bound_call {
    const sql_function *function;
    kept *table; /* the one that is searched */
    kept *left;  /* of a join of two */
    char *column, *other_column;
    query_vectors queries;
    settings given;
    bool explains;             /* its one row is the report */
    struct ArrowSchema schema; /* zeroed if it explains, and for INFO */
} bound_call;

void scan_init(duck_handle init);
void scan_next(duck_handle call, duck_handle chunk);

#endif
