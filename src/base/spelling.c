#include "base/spelling.h"

#include "base/runtime.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define FLAG_LETTERS "abcdefghijklmnopqrstuvwxyz-"
#define VALUE_ENDS " ,;:)"

/* The length of the value in the text after a flag, with its space; 0 if plain words follow. */
static size_t value_length(const char *flag, const char *after) {
    if (after[0] != ' ' || !after[1])
        return 0;
    bool is_value = strchr("%0123456789", after[1]) || ldx_starts_with(flag, "--type ");
    return is_value ? 1 + strcspn(after + 1, VALUE_ENDS) : 0;
}

/* Writes the option that `*text` starts with, and passes it. Gives the size as snprintf does. */
static size_t respell(const char **text, char *to, size_t room) {
    const char *flag = *text;
    if (flag[1] == 'o') {
        const char *setting = flag + strlen("-o ");
        size_t length = strcspn(setting, VALUE_ENDS);
        *text = setting + length;
        return (size_t)snprintf(to, room, "the index option `%.*s`", (int)length, setting);
    }
    const char *name = flag + strlen("--");
    size_t length = strspn(name, FLAG_LETTERS), value = value_length(flag, name + length);
    *text = name + length + value;
    size_t size = (size_t)snprintf(to, room, "`%.*s`", (int)(length + value), name);
    for (size_t at = 1; size < room && at <= length; at++)
        if (to[at] == '-')
            to[at] = '_';
    if (size < room && value > 0)
        to[1 + length] = '=';
    return size;
}

static bool starts_option(const char *text, const char *at) {
    return (at == text || at[-1] == ' ' || at[-1] == '(') && at[0] == '-' &&
           ((at[1] == '-' && at[2] >= 'a' && at[2] <= 'z') || ldx_starts_with(at, "-o "));
}

const char *ldx_spell(const ldx_context *ctx, const char *text, char spelt[LDX_SPELLING_BYTES]) {
    if ((ctx->runtime && ctx->runtime->spells_flags) || !strchr(text, '-'))
        return text;
    size_t size = 0;
    bool is_command = false;
    for (const char *at = text; *at && size < LDX_SPELLING_BYTES;) {
        is_command ^= *at == '`';
        if (!is_command && starts_option(text, at))
            size += respell(&at, spelt + size, LDX_SPELLING_BYTES - size);
        else
            spelt[size++] = *at++;
    }
    if (size >= LDX_SPELLING_BYTES) /* a format must not be cut short */
        return text;
    spelt[size] = '\0';
    return spelt;
}
