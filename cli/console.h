/* The command's dealings with its process: the two output streams, failure, progress and signals.
 *
 * Unlike the library, the command ends at its first error, so its functions return no status. */
#ifndef LAKEDEX_CLI_CONSOLE_H
#define LAKEDEX_CLI_CONSOLE_H

#include <lakedex/lakedex.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { EXIT_WRONG_CALL = 2, EXIT_CONFLICT = 3 };

/* Where results go: what standard output was at the start. Descriptor 1 itself then leads to
 * standard error, so that a plugin's prints never mix with them. */
extern FILE *results;

void console_open(void);
/* Silences progress and warnings. */
void console_set_quiet(bool quiet);
/* From here on a failure also goes to the results, as members of an object. `opening` starts
 * that object, or closes what is open in it. */
void console_report_failure_as_json(const char *opening);
/* Flushes the results and returns `status`. */
int console_close(int status);
/* 0 when the stream is not a terminal. */
size_t terminal_width(FILE *stream);

/* From now on Ctrl-C cancels the session's calls. A second one ends the process at once. */
void console_watch(ldx_session *session);
int console_on_progress(void *payload, const char *stage, uint64_t done, uint64_t total);
void console_on_warning(void *payload, const char *message);
void console_clear_progress(void);
/* Ends the process after Ctrl-C, or when results can no longer be written. */
void console_poll(void);
/* Whether that would end the process. */
bool console_must_end(void);
/* What is freed if the process ends early, since a join's result has temporary files. Both take
 * NULL. */
void console_hold_result(ldx_result *result);
void console_hold_stream(struct ArrowArrayStream *stream);

PRINTF_LIKE(1) void warn(const char *format, ...);
PRINTF_LIKE(2) _Noreturn void fail(int exit_status, const char *format, ...);
/* Fails unless the status is LDX_OK. `file`, if not NULL, is named before the message. */
void check_file(ldx_status status, const ldx_error *error, const char *file);
void check(ldx_status status, const ldx_error *error);

/* Returns its argument, and fails if that is NULL. */
void *allocated(void *pointer);
/* Makes room for at least `count` items in a growing array. */
void *grown(void *items, size_t *capacity, size_t count, size_t item_size);

#endif
