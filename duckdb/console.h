/* Ctrl-C and warnings, for neither of which DuckDB's stable API has a way. */
#ifndef LAKEDEX_DUCKDB_CONSOLE_H
#define LAKEDEX_DUCKDB_CONSOLE_H

#include <lakedex/lakedex.h>

/* Sets the callbacks in a session's options. */
void console_attach(ldx_options *options);
/* Between these two, SIGINT cancels this thread's calls, and still reaches the program's handler.
 */
void console_watch(void);
void console_unwatch(void);

#endif
