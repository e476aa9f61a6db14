#include "store/http/xml.h"

#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    char character;
} entities[] = {{"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}, {"&apos;", '\''}};

static ldx_bytes after(ldx_bytes bytes, const uint8_t *last) {
    return (ldx_bytes){last + 1, bytes.size - (size_t)(last + 1 - bytes.data)};
}

static const uint8_t *find(ldx_bytes bytes, char character) {
    return bytes.size > 0 ? memchr(bytes.data, character, bytes.size) : NULL;
}

/* Moves past the next opening or closing tag of this name, and gives its '<'. */
static const uint8_t *pass_tag(ldx_bytes *rest, const char *name, bool is_closing) {
    size_t length = strlen(name);
    for (const uint8_t *start; (start = find(*rest, '<'));) {
        *rest = after(*rest, start);
        const uint8_t *end = find(*rest, '>');
        if (!end)
            break;
        *rest = after(*rest, end);
        const uint8_t *found = start + 1 + is_closing;
        if ((start[1] == '/') == is_closing && (size_t)(end - found) >= length &&
            memcmp(found, name, length) == 0 &&
            (found[length] == '>' || found[length] == '/' || isspace(found[length])))
            return start;
    }
    return NULL;
}

bool ldx_xml_next(ldx_bytes *rest, const char *name, ldx_bytes *content) {
    if (!pass_tag(rest, name, false))
        return false;
    const uint8_t *start = rest->data;
    const uint8_t *end = start[-2] == '/' ? start : pass_tag(rest, name, true);
    *content = (ldx_bytes){start, end ? (size_t)(end - start) : 0};
    return end != NULL;
}

bool ldx_xml_has(ldx_bytes xml, const char *name) {
    ldx_bytes content;
    return ldx_xml_next(&xml, name, &content);
}

/* The code point of "&...;", or 0. */
static unsigned long code_of(const char *entity) {
    for (size_t at = 0; at < LDX_COUNT_OF(entities); at++)
        if (strcmp(entity, entities[at].name) == 0)
            return (unsigned long)entities[at].character;
    if (!ldx_starts_with(entity, "&#"))
        return 0;
    bool is_hex = entity[2] == 'x';
    char *end;
    unsigned long code = strtoul(entity + 2 + is_hex, &end, is_hex ? 16 : 10);
    return *end == ';' && code <= 0x10FFFF ? code : 0;
}

/* Takes a byte or an entity from `rest`, as UTF-8. Gives its size, or 0 if it is malformed. */
static size_t take_character(ldx_bytes *rest, uint8_t bytes[4]) {
    if ((bytes[0] = rest->data[0]) != '&') {
        *rest = after(*rest, rest->data);
        return bytes[0] != '\0' && bytes[0] != '<';
    }
    char entity[16] = "";
    const uint8_t *end = memchr(rest->data, ';', LDX_MIN(rest->size, sizeof entity - 1));
    if (!end)
        return 0;
    unsigned long code = code_of(memcpy(entity, rest->data, (size_t)(end + 1 - rest->data)));
    *rest = after(*rest, end);
    size_t size = (size_t)(code > 0) + (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF);
    for (size_t at = size; at > 1; at--, code >>= 6)
        bytes[at - 1] = 0x80 | (code & 0x3F);
    bytes[0] = (uint8_t)(size > 1 ? 0xFF00u >> size | code : code);
    return size;
}

bool ldx_xml_text(ldx_bytes xml, const char *name, char *text, size_t capacity) {
    ldx_bytes content;
    size_t length = 0;
    bool is_whole = ldx_xml_next(&xml, name, &content);
    while (is_whole && content.size > 0) {
        uint8_t bytes[4];
        size_t size = take_character(&content, bytes);
        is_whole = size > 0 && length + size < capacity;
        if (is_whole)
            memcpy(text + length, bytes, size);
        length += size;
    }
    text[is_whole ? length : 0] = '\0';
    return is_whole;
}

void ldx_xml_put_escaped(ldx_context *ctx, ldx_buffer *xml, const char *text) {
    for (; *text; text++)
        ldx_buffer_put_text(ctx, xml, *text == '&' || *text == '<' ? "&#%d;" : "%c", *text);
}
