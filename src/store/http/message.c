#include "store/http/message.h"

#include "base/json.h"
#include "store/http/xml.h"

#include <stdio.h>
#include <string.h>

void ldx_http_fields_add(ldx_http_fields fields, const char *name, const char *value) {
    size_t count = 0;
    while (fields[count].name)
        count++;
    if (value && count + 1 < LDX_HTTP_FIELDS)
        fields[count] = (ldx_http_field){name, value};
}

const char *ldx_http_fields_get(const ldx_http_fields fields, const char *name) {
    for (const ldx_http_field *field = fields; field->name; field++)
        if (field->value && strcmp(field->name, name) == 0)
            return field->value;
    return "";
}

void ldx_http_fields_sort(ldx_http_fields fields) {
    size_t count = 0;
    for (size_t next = 0; fields[next].name; next++) {
        ldx_http_field field = fields[next];
        fields[next] = (ldx_http_field){0};
        if (!field.value)
            continue;
        size_t at = count++;
        for (; at > 0 && strcmp(fields[at - 1].name, field.name) > 0; at--)
            fields[at] = fields[at - 1];
        fields[at] = field;
    }
}

void ldx_http_put_fields(ldx_context *ctx, ldx_buffer *out, const ldx_http_fields fields) {
    const char *before = "";
    for (const ldx_http_field *field = fields; field->name; field++) {
        if (!field->value)
            continue;
        ldx_buffer_put_text(ctx, out, "%s%s=", before, field->name);
        ldx_http_put_encoded(ctx, out, field->value, false);
        before = "&";
    }
}

void ldx_http_put_encoded(ldx_context *ctx, ldx_buffer *out, const char *text, bool keeps_slashes) {
    static const char plain[] =
        "/ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
    while (*text) {
        size_t run = strspn(text, plain + !keeps_slashes);
        if (run > 0)
            ldx_buffer_put_text(ctx, out, "%.*s", (int)run, text);
        else
            ldx_buffer_put_text(ctx, out, "%%%02X", (unsigned char)*text);
        text += LDX_MAX(run, 1);
    }
}

const char *ldx_http_encode(ldx_context *ctx, ldx_arena *arena, const char *text,
                            bool keeps_slashes) {
    if (!text || !*text)
        return text;
    ldx_buffer encoded = {0};
    ldx_http_put_encoded(ctx, &encoded, text, keeps_slashes);
    const char *copy =
        encoded.failed ? NULL : ldx_arena_copy(ctx, arena, encoded.data, encoded.size);
    ldx_buffer_release(&encoded);
    return copy;
}

bool ldx_http_parse_time(const char *text, time_t *time) {
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return false;
    rest += strspn(rest, ".0123456789");
    if ((*rest == '+' || *rest == '-') && !strptime(rest, "%z", &zone))
        return false;
    *time = timegm(&parts) - zone.tm_gmtoff;
    return true;
}

static void take_first(char *to, size_t capacity, const json_t *value) {
    if (!*to && json_is_string(value))
        snprintf(to, capacity, "%s",
                 json_string_length(value) < capacity ? json_string_value(value) : "");
}

static void read_json_failure(const json_t *json, ldx_http_failure *failure) {
    const json_t *error = json_object_get(json, "error");
    const json_t *codes[] = {
        error, json_object_get(error, "type"),
        json_object_get(json_array_get(json_object_get(error, "errors"), 0), "reason")};
    const json_t *texts[] = {json_object_get(error, "message"),
                             json_object_get(json, "error_description"),
                             json_object_get(json, "message")};
    for (size_t at = 0; at < LDX_COUNT_OF(codes); at++) {
        take_first(failure->code, sizeof failure->code, codes[at]);
        take_first(failure->text, sizeof failure->text, texts[at]);
    }
}

static void keep_first_line(char *text) {
    while ((unsigned char)*text >= ' ')
        text++;
    *text = '\0';
}

/* A text that does not fit is left out, as a secret that was cut could not be recognised. */
void ldx_http_read_failure(ldx_context *ctx, const ldx_http_reply *reply,
                           ldx_http_failure *failure) {
    enum { MOST_JSON_BYTES = 1 << 20 };
    ldx_bytes body = ldx_buffer_bytes(&reply->body);
    ldx_xml_text(body, "Code", failure->code, sizeof failure->code);
    ldx_xml_text(body, "Message", failure->text, sizeof failure->text);
    json_t *json = NULL;
    if (body.size > 0 && body.size < MOST_JSON_BYTES && body.data[0] == '{' &&
        ldx_json_parse_if_valid(ctx, body, &json) == LDX_OK)
        read_json_failure(json, failure);
    json_decref(json);
    keep_first_line(failure->code);
    keep_first_line(failure->text);
}

void ldx_http_failure_hide(ldx_http_failure *failure, const char *secret) {
    if (secret && *secret && strstr(failure->code, secret))
        failure->code[0] = '\0';
    if (secret && *secret && strstr(failure->text, secret))
        failure->text[0] = '\0';
}

ldx_status ldx_http_fail(ldx_context *ctx, ldx_status status, const ldx_http_reply *reply,
                         const ldx_http_failure *failure, const char *remedy) {
    return ldx_fail(ctx, status, "HTTP %d%s%s%s%s%s", reply->status, *failure->code ? " " : "",
                    failure->code, *failure->text ? ": " : "", failure->text, remedy);
}
