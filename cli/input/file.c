/* Reads whole files, pipes included, and splits a run of JSON values. */
#include "input/file.h"

#include "console.h"

#include <errno.h>
#include <string.h>

enum { READ_SIZE = 1 << 16 };

input_file read_file(const char *path) {
    bool is_standard_input = !strcmp(path, "-");
    input_file file = {.name = is_standard_input ? "standard input" : path};
    FILE *stream = is_standard_input ? stdin : fopen(path, "rb");
    for (size_t capacity = 0; stream && !feof(stream) && !ferror(stream);) {
        file.bytes = grown(file.bytes, &capacity, file.size + READ_SIZE + 1, 1);
        file.size += fread(file.bytes + file.size, 1, READ_SIZE, stream);
    }
    if (!stream || ferror(stream))
        fail(EXIT_FAILURE, "cannot read %s: %s", file.name, strerror(errno));
    if (!file.size)
        fail(EXIT_WRONG_CALL, "%s is empty; check the step that should have written it", file.name);
    if (!is_standard_input)
        fclose(stream);
    file.bytes[file.size] = '\0';
    return file;
}

char *file_text(const input_file *file) {
    static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
    if (memchr(file->bytes, '\0', file->size))
        fail(EXIT_WRONG_CALL,
             "%s is not UTF-8 text: it is compressed, binary or UTF-16; unpack it or save it as "
             "UTF-8",
             file->name);
    size_t mark = strlen(BYTE_ORDER_MARK);
    return file->bytes + (strncmp(file->bytes, BYTE_ORDER_MARK, mark) ? 0 : mark);
}

json_values json_values_of(const input_file *file) {
    const char *text = file_text(file);
    return (json_values){file->name, text, text, file->bytes + file->size, 1};
}

json_t *json_values_next(json_values *values, size_t flags) {
    const char *start = values->next + strspn(values->next, " \t\r\n");
    for (; values->start < start; values->start++)
        values->line += *values->start == '\n';
    if (start == values->end)
        return NULL;
    json_error_t error;
    json_t *value = json_loadb(start, values->end - start, flags | JSON_DISABLE_EOF_CHECK, &error);
    if (!value)
        fail(EXIT_WRONG_CALL, "%s, line %zu: not valid JSON: %s", values->name,
             values->line + error.line - 1, error.text);
    values->next = start + error.position;
    return value;
}
