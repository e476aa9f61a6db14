/* Collects query vectors, checks them, and picks the reader for a file. */
#include "input/vectors.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

void vectors_fail(const vectors *queries, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (queries->line)
        fail(EXIT_WRONG_CALL, "%s, line %zu: %s", queries->source, queries->line, cause);
    fail(EXIT_WRONG_CALL, "%s: %s", queries->source, cause);
}

static size_t unfinished_length(const vectors *queries) {
    return queries->size - queries->count * queries->dimension;
}

void vectors_add(vectors *queries, double value) {
    if (!isfinite((float)value))
        vectors_fail(queries, "value %zu of query %zu is %g; each must be a finite 32-bit float",
                     unfinished_length(queries), queries->count, value);
    queries->values = grown(queries->values, &queries->capacity, queries->size + 1, sizeof(float));
    queries->values[queries->size++] = (float)value;
}

void vectors_end(vectors *queries) {
    size_t length = unfinished_length(queries);
    if (!length)
        vectors_fail(queries, "query %zu has no values", queries->count);
    if (queries->count && length != queries->dimension)
        vectors_fail(queries, "query %zu has %zu values, but the ones before it have %zu",
                     queries->count, length, queries->dimension);
    queries->dimension = length;
    queries->count++;
}

bool parse_number(const char *text, double *value) {
    static const char MINUS_SIGN[] = "−"; /* as copied from a document */
    bool negate = !strncmp(text, MINUS_SIGN, strlen(MINUS_SIGN));
    const char *digits = negate ? text + strlen(MINUS_SIGN) : text;
    char *end;
    *value = strtod(digits, &end) * (negate ? -1 : 1);
    return end != digits && !*end && !strpbrk(digits, "xX");
}

void vectors_add_list(vectors *queries, char *text) {
    static const char AROUND[] = "[](){} \t\r\n", SPACE[] = " \t\r\n";
    text += strspn(text, AROUND);
    for (char *end = text + strlen(text); end > text && strchr(AROUND, end[-1]);)
        *--end = '\0';
    /* With semicolons between the numbers, a comma is a decimal mark. */
    const char *separator = strchr(text, ';') ? ";" : strchr(text, ',') ? "," : NULL;
    while (text && *(text += strspn(text, SPACE))) {
        char *word = strsep(&text, separator ? separator : SPACE);
        for (char *end = word + strlen(word); end > word && strchr(SPACE, end[-1]);)
            *--end = '\0';
        if (strchr(word, ','))
            *strchr(word, ',') = '.';
        double value;
        if (!parse_number(word, &value))
            vectors_fail(queries, "'%.40s' is not a number; write one vector as 0.5,-1,2e-3", word);
        vectors_add(queries, value);
    }
    vectors_end(queries);
}

vectors vectors_from_text(const char *text) {
    vectors queries = {.source = "--vector"};
    struct stat status;
    if (stat(text, &status) == 0 && !parse_number(text, &(double){0}))
        vectors_fail(&queries, "'%s' is a file; give it to --queries", text);
    char *copy = allocated(strdup(text));
    vectors_add_list(&queries, copy);
    free(copy);
    return queries;
}

static void read_by_content(vectors *queries, const ldx_options *session_options,
                            const char *path) {
    input_file file = read_file(path);
    const char *extension = strrchr(path, '.');
    queries->source = file.name;
    if (!strncmp(file.bytes, "\x93NUMPY", 6)) {
        read_npy(queries, &file);
    } else if (!strncmp(file.bytes, "PAR1", 4)) {
        if (!strcmp(path, "-"))
            vectors_fail(queries, "Parquet cannot be read from a pipe; name the file");
        read_table(queries, session_options);
    } else if (!strncmp(file.bytes, "PK\3\4", 4)) {
        vectors_fail(queries, "this is a zip archive, such as .npz or .xlsx; save the vectors with "
                              "numpy.save or as CSV");
    } else if (extension && !strcasecmp(extension, ".fvecs")) {
        read_fvecs(queries, &file);
    } else {
        const char *text = file_text(&file);
        char first = text[strspn(text, " \t\r\n")];
        bool named_json = extension && strcasestr(extension, "json");
        (named_json || first == '[' || first == '{' ? read_json : read_csv)(queries, &file);
    }
    free(file.bytes);
}

vectors vectors_from_file(const ldx_options *session_options, const char *path,
                          const char *column) {
    vectors queries = {.source = path, .column = column};
    struct stat status;
    if (strstr(path, "://") || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        read_table(&queries, session_options);
    else
        read_by_content(&queries, session_options, path);
    queries.line = 0;
    if (!queries.count)
        vectors_fail(&queries, "it holds no vectors");
    return queries;
}
