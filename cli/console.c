/* Streams, failure, the progress bar and signals. */
#include "console.h"

#include "output/text.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 30, USUAL_TERMINAL_WIDTH = 80, LONGEST_MESSAGE = 2048 };

FILE *results;

static bool is_quiet;
static const char *failure_opening;
static bool bar_is_shown;
static volatile sig_atomic_t caught_signal;
static _Atomic(ldx_session *) watched_session;
static ldx_result *held_result;
static struct ArrowArrayStream *held_stream;

void console_open(void) {
    /* For decoding text and measuring its width; numbers keep the C locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stderr, NULL, _IOLBF, 0);
    FILE *stream = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    if (!stream)
        fail(EXIT_FAILURE, "standard output is closed");
    __fsetlocking(stream, FSETLOCKING_BYCALLER);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    results = stream;
}

void console_set_quiet(bool quiet) { is_quiet = quiet; }

void console_report_failure_as_json(const char *opening) { failure_opening = opening; }

void console_hold_result(ldx_result *result) { held_result = result; }

void console_hold_stream(struct ArrowArrayStream *stream) { held_stream = stream; }

static void free_held(void) {
    if (held_stream)
        held_stream->release(held_stream);
    ldx_result_free(held_result);
}

static void check_results(void) {
    if (!ferror(results))
        return;
    if (errno == EPIPE) { /* The reader, such as head, has all that it wants. */
        free_held();
        _exit(EXIT_SUCCESS);
    }
    fail(EXIT_FAILURE, "cannot write to standard output: %s", strerror(errno));
}

int console_close(int status) {
    fflush(results);
    if (status == EXIT_SUCCESS)
        check_results();
    return status;
}

size_t terminal_width(FILE *stream) {
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : USUAL_TERMINAL_WIDTH;
}

static void on_signal(int number) {
    caught_signal = number;
    ldx_session *session = watched_session;
    if (session)
        ldx_session_cancel(session);
}

void console_watch(ldx_session *session) {
    watched_session = session;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int console_on_progress(void *payload, const char *stage, uint64_t done, uint64_t total) {
    (void)payload;
    size_t width = is_quiet ? 0 : terminal_width(stderr);
    if (width && *stage) {
        static const char FULL[] = "##############################";
        char line[256];
        double share = done < total ? (double)done / (double)total : 1;
        if (total)
            snprintf(line, sizeof line, "%-20s [%-*.*s] %3.0f%%", stage, BAR_WIDTH,
                     (int)(share * BAR_WIDTH), FULL, share * 100);
        else
            snprintf(line, sizeof line, "%-20s %s", stage, done ? count_text(done).text : "...");
        fputc('\r', stderr);
        put_printable(stderr, line, strlen(line), width - 1);
        fputs("\033[K", stderr);
        fflush(stderr);
        bar_is_shown = true;
    }
    return caught_signal;
}

void console_clear_progress(void) {
    if (bar_is_shown) {
        fputs("\r\033[K", stderr);
        fflush(stderr);
    }
    bar_is_shown = false;
}

/* Messages quote names from files, so they are escaped as values are. They may span lines. */
static void say(const char *label, char *message) {
    console_clear_progress();
    fprintf(stderr, "lakedex: %s: ", label);
    for (char *rest = message, *line; (line = strsep(&rest, "\n"));) {
        put_printable(stderr, line, strlen(line), SIZE_MAX);
        fputc('\n', stderr);
    }
}

void warn(const char *format, ...) {
    char message[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!is_quiet)
        say("warning", message);
}

void console_on_warning(void *payload, const char *message) {
    (void)payload;
    warn("%s", message);
}

/* Dying by the signal, rather than exiting, is what makes a calling script stop too. */
static void end_if_interrupted(void) {
    if (!caught_signal)
        return;
    console_clear_progress();
    fputs("lakedex: interrupted\n", stderr);
    free_held();
    signal(caught_signal, SIG_DFL);
    raise(caught_signal);
}

bool console_must_end(void) { return caught_signal || ferror(results); }

void console_poll(void) {
    end_if_interrupted();
    check_results();
}

void fail(int exit_status, const char *format, ...) {
    end_if_interrupted();
    char message[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (results && failure_opening) {
        fprintf(results, "%s\"ok\":false,\"error\":", failure_opening);
        put_json_string(results, message, strlen(message));
        fprintf(results, ",\"exit_status\":%d}\n", exit_status);
    }
    if (results)
        fflush(results);
    say("error", message);
    fflush(stdout);
    free_held();
    _exit(exit_status); /* The session's threads are still there, so no destructor may run. */
}

void check_file(ldx_status status, const ldx_error *error, const char *file) {
    console_clear_progress();
    if (status == LDX_OK)
        return;
    int exit_status = status == LDX_INVALID    ? EXIT_WRONG_CALL
                      : status == LDX_CONFLICT ? EXIT_CONFLICT
                                               : EXIT_FAILURE;
    fail(exit_status, "%s%s%s", file ? file : "", file ? ": " : "", error->message);
}

void check(ldx_status status, const ldx_error *error) { check_file(status, error, NULL); }

void *allocated(void *pointer) {
    if (!pointer)
        fail(EXIT_FAILURE, "out of memory");
    return pointer;
}

void *grown(void *items, size_t *capacity, size_t count, size_t item_size) {
    if (items && count <= *capacity)
        return items;
    *capacity = count + *capacity + 16;
    return allocated(reallocarray(items, *capacity, item_size));
}
