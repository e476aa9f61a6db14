/* From a table's name to its URL. A name has parts with dots between them, of which the last is the
 * table's own. As in Spark, a part may stand in backquotes, where two stand for one. */
#include "base/text.h"
#include "table/rest/client.h"

enum { LONGEST_NAME = 1024 };

bool ldx_rest_is_name(const char *address) {
    bool is_quoted = false;
    for (const char *at = address; *at; at++) {
        is_quoted ^= *at == '`';
        if (*at == '/' && !is_quoted)
            return false;
    }
    return true;
}

/* Writes the parts with a NUL after each, and gives their number; 0 if it is no name. */
static size_t split(const char *name, char *parts) {
    for (size_t count = 1;; count++, name++) {
        const char *part = parts;
        bool is_quoted = *name == '`';
        for (name += is_quoted; *name && (is_quoted || (*name != '.' && *name != '`')); name++) {
            if (*name == '`' && *++name != '`') {
                is_quoted = false;
                break;
            }
            *parts++ = *name;
        }
        *parts++ = '\0';
        /* A URL would lose a part that is only dots. */
        if (is_quoted || !part[strspn(part, ".")] || (*name && *name != '.'))
            return 0;
        if (!*name)
            return count;
    }
}

/* Iceberg's servers give a prefix or a separator as a URL has it, escapes included. */
static void put_as_given(ldx_context *ctx, ldx_buffer *url, const char *text) {
    for (; *text; text++) {
        if (strchr("%/:", *text))
            ldx_buffer_put(ctx, url, text, 1);
        else
            ldx_http_put_encoded(ctx, url, (char[]){*text, '\0'}, false);
    }
}

static void put_base(ldx_context *ctx, const ldx_rest_catalog *catalog, ldx_rest_protocol protocol,
                     ldx_buffer *url) {
    const char *prefix = ldx_either(ldx_options_get(&catalog->properties, "prefix"), "");
    ldx_buffer_put_text(ctx, url, "%s%sv1/", catalog->base,
                        ldx_ends_with(catalog->base, "/") ? "" : "/");
    if (protocol == LDX_REST_ICEBERG)
        put_as_given(ctx, url, prefix + strspn(prefix, "/"));
    else
        ldx_http_put_encoded(ctx, url, prefix, false);
    if (url->size > 0 && url->data[url->size - 1] != '/')
        ldx_buffer_put(ctx, url, "/", 1);
}

ldx_status ldx_rest_put_table_url(ldx_context *ctx, const ldx_rest_catalog *catalog,
                                  ldx_rest_protocol protocol, const char *name, ldx_buffer *url) {
    char parts[LONGEST_NAME + 1];
    size_t size = strlen(name);
    bool is_text = ldx_is_utf8((const uint8_t *)name, size) && ldx_http_is_one_line(name);
    size_t count = size <= LONGEST_NAME && is_text ? split(name, parts) : 0;
    if (count < 2)
        return ldx_fail(ctx, LDX_INVALID,
                        "a table's name has its namespace before it, as in db.docs or "
                        "db.`a.b`, and at most %d bytes; a path needs a slash, as in ./docs",
                        LONGEST_NAME);
    if (protocol == LDX_REST_PAIMON && (count > 2 || strchr(name, '$')))
        return ldx_fail(ctx, LDX_INVALID,
                        "a Paimon table is named DATABASE.TABLE; its branches and system tables "
                        "cannot be read");
    const char *separator = ldx_options_get(&catalog->properties, "namespace-separator");
    put_base(ctx, catalog, protocol, url);
    ldx_buffer_put_text(ctx, url, protocol == LDX_REST_ICEBERG ? "namespaces/" : "databases/");
    const char *part = parts;
    for (size_t at = 0; at < count; at++, part += strlen(part) + 1) {
        if (at > 0)
            put_as_given(ctx, url, at == count - 1 ? "/tables/" : ldx_either(separator, "%1F"));
        ldx_http_put_encoded(ctx, url, part, false);
    }
    return ldx_buffer_status(ctx, url);
}
