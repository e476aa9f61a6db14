/* The sessions and tables that a database keeps open between statements. */
#ifndef LAKEDEX_DUCKDB_OPEN_TABLES_H
#define LAKEDEX_DUCKDB_OPEN_TABLES_H

#include "arguments.h"

typedef struct open_tables open_tables;
/* A counted handle, which a statement may use after the database has let go of it. */
typedef struct kept kept;

/* NULL when out of memory. */
open_tables *open_tables_new(void);
open_tables *open_tables_retain(open_tables *tables);
void open_tables_release(void *tables);

/* The table at its newest version, or at the one that `table` names; NULL on failure. */
kept *open_tables_get(open_tables *tables, const settings *session, const char *uri,
                      const settings *table, ldx_error *error);
ldx_table *kept_table(const kept *entry);
void kept_release(kept *entry);

#endif
