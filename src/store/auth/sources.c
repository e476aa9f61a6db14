#include "store/auth/sources.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { MOST_BYTES = 1 << 20, MOST_WORDS = 128, POLL_MILLIS = 50 };

const char *ldx_variable(const char *name) { return ldx_either(getenv(name), NULL); }

/* The error does not repeat the value, which may be a secret that was given by mistake. */
ldx_status ldx_choose_credentials(ldx_context *ctx, const ldx_options *options,
                                  ldx_credential_choice *choice) {
    static const char *const names[] = {"auto", "keys", "instance", "container", "none"};
    const char *given = ldx_either(ldx_options_get(options, "credentials"), names[0]);
    for (*choice = LDX_ANY_CREDENTIALS; *choice < LDX_COUNT_OF(names); ++*choice)
        if (strcmp(given, names[*choice]) == 0)
            return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "the storage option credentials is auto, keys, instance, container or none");
}

bool ldx_says_true(const char *text) { return text && strcasecmp(text, "true") == 0; }

char *ldx_trim(char *text) {
    for (size_t length = strlen(text); length > 0 && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, BLANKS);
}

const char *ldx_text_member(const json_t *object, const char *key) {
    return ldx_either(json_string_value(json_object_get(object, key)), NULL);
}

static ldx_status load(ldx_context *ctx, const char *path, ldx_buffer *text) {
    ldx_store *store;
    ldx_reader *reader;
    char *whole_path;
    LDX_TRY(ldx_local_store_open(ctx, path, &store, &whole_path));
    ldx_status status = ldx_reader_open(ctx, store, whole_path, &reader);
    if (status == LDX_OK)
        status = reader->size <= MOST_BYTES
                     ? ldx_reader_load(ctx, reader, 0, reader->size, text)
                     : ldx_fail(ctx, LDX_INVALID, "%s is over 1 MiB, too large for settings", path);
    ldx_reader_close(reader);
    ldx_store_close(store);
    ldx_free(whole_path);
    return status;
}

ldx_status ldx_read_setting_file(ldx_context *ctx, const char *path, ldx_buffer *text) {
    const char *home = ldx_starts_with(path, "~/") ? ldx_variable("HOME") : NULL;
    char *expanded = ldx_format(ctx, "%s%s", home ? home : "", path + (home != NULL));
    ldx_status status = expanded ? load(ctx, expanded, text) : LDX_NO_MEMORY;
    ldx_free(expanded);
    LDX_TRY(status);
    LDX_TRY(ldx_buffer_append(ctx, text, "", 1));
    char *start = (char *)text->data;
    if (strlen(start) + 1 < text->size)
        return ldx_fail(ctx, LDX_INVALID,
                        "%s has NUL bytes, as UTF-16 does; save it in the encoding UTF-8", path);
    start = ldx_trim(start + (ldx_starts_with(start, BYTE_ORDER_MARK) ? 3 : 0));
    text->size = strlen(start);
    memmove(text->data, start, text->size + 1);
    return LDX_OK;
}

static ldx_status parse_object(ldx_context *ctx, ldx_bytes text, const char *what, json_t **json) {
    LDX_TRY(ldx_json_parse_if_valid(ctx, text, json));
    if (json_is_object(*json))
        return LDX_OK;
    json_decref(*json);
    *json = NULL;
    return ldx_fail(ctx, LDX_INVALID, "%s is not a valid JSON object in the encoding UTF-8", what);
}

ldx_status ldx_read_setting_json(ldx_context *ctx, const char *path, json_t **json) {
    *json = NULL;
    ldx_buffer text = {0};
    ldx_status status = ldx_read_setting_file(ctx, path, &text);
    if (status == LDX_OK)
        status = parse_object(ctx, ldx_buffer_bytes(&text), path, json);
    ldx_buffer_release(&text);
    return status;
}

/* ---- Commands ---- */

/* In place. False if there is no word, there are too many, or a quote is left open. */
static bool split_words(char *text, char *words[MOST_WORDS + 1]) {
    size_t count = 0;
    char quote = '\0';
    for (char *to = text; *(text += strspn(text, BLANKS)); *to++ = '\0') {
        if (count == MOST_WORDS)
            return false;
        words[count++] = to;
        for (; *text && (quote || !strchr(BLANKS, *text)); text++) {
            if (*text == '\\' && text[1] && (!quote || (quote == '"' && strchr("\"\\", text[1]))))
                *to++ = *++text;
            else if (*text == quote)
                quote = '\0';
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                *to++ = *text;
        }
        text += *text != '\0';
    }
    words[count] = NULL;
    return count > 0 && !quote;
}

/* Gives errno's value. What the command says on its error stream could hold a secret. */
static int start(char *const *words, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!error)
        error = posix_spawnp(child, words[0], &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static ldx_status read_output(ldx_context *ctx, int input, ldx_buffer *output) {
    while (output->size <= MOST_BYTES) {
        LDX_TRY(ldx_poll(ctx));
        if (poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, POLL_MILLIS) <= 0)
            continue;
        char piece[1024];
        ssize_t size = read(input, piece, sizeof piece);
        if (size == 0 || (size < 0 && errno != EINTR))
            return LDX_OK;
        LDX_TRY(ldx_buffer_append(ctx, output, piece, (size_t)LDX_MAX(size, 0)));
    }
    return ldx_fail(ctx, LDX_IO, "the command prints more than 1 MiB");
}

static ldx_status run(ldx_context *ctx, char *const *words, ldx_buffer *output) {
    int ends[2], ending = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return ldx_fail_errno(ctx, "cannot run %s", words[0]);
    pid_t child = 0;
    int error = start(words, ends[1], &child);
    close(ends[1]);
    errno = error;
    ldx_status status =
        error ? ldx_fail_errno(ctx, "cannot run %s", words[0]) : read_output(ctx, ends[0], output);
    close(ends[0]);
    while (!error && waitpid(child, &ending, WNOHANG) == 0) {
        if (status != LDX_OK || (status = ldx_poll(ctx)) != LDX_OK)
            kill(child, SIGKILL);
        ldx_clock_sleep(0.002);
    }
    if (status == LDX_OK && ending != 0)
        return ldx_fail(ctx, LDX_IO, "%s failed; run it yourself to see why", words[0]);
    return status;
}

ldx_status ldx_run_for_json(ldx_context *ctx, const char *command, json_t **json) {
    *json = NULL;
    char *words[MOST_WORDS + 1], *text = ldx_strdup(ctx, command);
    if (!text)
        return LDX_NO_MEMORY;
    ldx_buffer output = {0};
    ldx_status status =
        split_words(text, words)
            ? run(ctx, words, &output)
            : ldx_fail(ctx, LDX_INVALID, "the command has an open quote, or not 1 to %d words",
                       MOST_WORDS);
    if (status == LDX_OK)
        status = parse_object(ctx, ldx_buffer_bytes(&output), "what the command prints", json);
    ldx_buffer_release(&output);
    ldx_free(text);
    return status;
}
