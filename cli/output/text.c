/* Escaping and the wording of numbers. */
#include "output/text.h"

#include "console.h"

#include <inttypes.h>
#include <string.h>
#include <wchar.h>

enum { NOT_UTF8 = -1, LAST_CODE_POINT = 0x10FFFF };

/* Returns the length of the first character; a byte that starts none has length 1. */
static size_t decode(const char *text, size_t size, wchar_t *character) {
    *character = (unsigned char)*text;
    if (*character < 0x80)
        return 1;
    mbstate_t state = {0};
    size_t length = mbrtowc(character, text, size, &state);
    if (length <= size && *character <= LAST_CODE_POINT)
        return length;
    *character = NOT_UTF8;
    return 1;
}

/* Control characters, and the marks that reverse the direction of what follows. */
static bool steers_terminal(wchar_t c) {
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

static int escape(wchar_t character, char text[8]) {
    static const char CONTROLS[] = "\n\r\t", LETTERS[] = "nrt";
    const char *named = character > 0 && character < ' ' ? strchr(CONTROLS, character) : NULL;
    return named ? snprintf(text, 8, "\\%c", LETTERS[named - CONTROLS])
                 : snprintf(text, 8, "\\u%04x", (unsigned)character & 0xFFFF);
}

/* Writes whole characters for as long as they fit. */
static size_t put_fitting(FILE *stream, const char *text, size_t size, size_t most) {
    size_t used = 0;
    for (size_t at = 0, length; at < size; at += length) {
        wchar_t character;
        char escaped[8];
        length = decode(text + at, size - at, &character);
        int escaped_size = 0;
        if (character == NOT_UTF8)
            escaped_size = snprintf(escaped, sizeof escaped, "\\x%02x", (unsigned char)text[at]);
        else if (steers_terminal(character))
            escaped_size = escape(character, escaped);
        size_t width = escaped_size ? escaped_size : abs(wcwidth(character));
        if (width > most - used)
            break;
        if (stream)
            fwrite(escaped_size ? escaped : text + at, 1,
                   escaped_size ? (size_t)escaped_size : length, stream);
        used += width;
    }
    return used;
}

size_t put_printable(FILE *stream, const char *text, size_t size, size_t most) {
    if (most == SIZE_MAX || most == 0 || put_fitting(NULL, text, size, SIZE_MAX) <= most)
        return put_fitting(stream, text, size, most);
    size_t used = put_fitting(stream, text, size, most - 1);
    if (stream)
        fputs("…", stream);
    return used + 1;
}

void put_json_string(FILE *stream, const char *text, size_t size) {
    size_t plain = 0; /* where the run that needs no escape began */
    fputc('"', stream);
    for (size_t at = 0, length; at < size; at += length) {
        wchar_t character;
        char escaped[8] = {'\\', text[at]};
        length = decode(text + at, size - at, &character);
        if (steers_terminal(character))
            escape(character == NOT_UTF8 ? 0xFFFD : character, escaped);
        else if (character != '"' && character != '\\')
            continue;
        fwrite(text + plain, 1, at - plain, stream);
        fputs(escaped, stream);
        plain = at + length;
    }
    fwrite(text + plain, 1, size - plain, stream);
    fputc('"', stream);
}

short_text count_text(uint64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    short_text grouped = {0};
    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            grouped.text[at++] = ',';
        grouped.text[at++] = digits[i];
    }
    return grouped;
}

short_text plural_text(uint64_t count, const char *noun) {
    short_text words;
    snprintf(words.text, sizeof words.text, "%s %s%s", count_text(count).text, noun,
             count == 1 ? "" : "s");
    return words;
}

short_text size_text(uint64_t bytes) {
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    short_text words;
    snprintf(words.text, sizeof words.text, "%.*f %s", unit > 0, amount, UNITS[unit]);
    return words;
}

FILE *scratch_begin(scratch *pad) {
    if (!pad->stream)
        pad->stream = allocated(open_memstream(&pad->text, &pad->size));
    rewind(pad->stream);
    return pad->stream;
}

void scratch_end(scratch *pad) {
    if (fflush(pad->stream) != 0 || ferror(pad->stream))
        allocated(NULL);
}

void scratch_release(scratch *pad) {
    if (pad->stream)
        fclose(pad->stream);
    free(pad->text);
}
