/* Flags may stand anywhere after the command, and are never abbreviated, so that a new flag cannot
 * break a script. A flag's value is the next word whatever it starts with: --vector -1,2. */
#include "usage/arguments.h"

#include "console.h"

#include <string.h>

/* ---- Suggestions ---- */

typedef struct nearest {
    const char *name;
    size_t edits;
} nearest;

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void consider(nearest *best, const char *typed, const char *name) {
    size_t length = strlen(name), edits[LONGEST_NAME + 1];
    for (size_t j = 0; j <= length; j++)
        edits[j] = j;
    for (const char *letter = typed; *letter; letter++) {
        size_t diagonal = edits[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*letter != name[j - 1]);
            diagonal = edits[j];
            edits[j] = least(replaced, least(edits[j], edits[j - 1]) + 1);
        }
    }
    bool is_start = strlen(typed) > 1 && !strncmp(typed, name, strlen(typed));
    size_t distance = is_start ? 1 : edits[length];
    if (distance <= (length + 2) / 3 && (!best->name || distance < best->edits))
        *best = (nearest){name, distance};
}

/* What other tools call a command or a flag of ours. Each is suggested, and none is accepted. */
static const char *our_word(const char *typed) {
    static const char *const WORDS[][2] = {
        {"version", "--version"},  {"-v", "--version"},         {"-V", "--version"},
        {"index", "build"},        {"create", "build"},         {"list", "info"},
        {"show", "info"},          {"describe", "info"},        {"scan", "query"},
        {"--filter", "--where"},   {"--radius", "--within"},    {"--skip", "--offset"},
        {"--columns", "--select"}, {"--top-k", "-k"},           {"--topk", "-k"},
        {"--limit", "-k"},         {"--index-type", "--type"},  {"--distance", "--metric"},
        {"--force", "--replace"},  {"--overwrite", "--replace"}};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (!strcmp(typed, WORDS[i][0]))
            return WORDS[i][1];
    return NULL;
}

/* ---- The command ---- */

static bool is_help(const char *word) {
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

static _Noreturn void refuse_command(const char *first, const char *both) {
    nearest best = {0};
    char group[256] = "";
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        const char *name = COMMANDS[i].name;
        consider(&best, strchr(name, ' ') ? both : first, name);
        if (!strncmp(name, first, strlen(first)) && name[strlen(first)] == ' ')
            snprintf(group + strlen(group), sizeof group - strlen(group), "%s'%s'",
                     *group ? " or " : "", name);
    }
    if (*group)
        fail(EXIT_WRONG_CALL, "'%s' is half a command; use %s", first, group);
    if (*first == '-' && strlen(first) > 2)
        fail(EXIT_WRONG_CALL, "the command comes before %s; see 'lakedex --help'", first);
    if (our_word(first))
        best.name = our_word(first);
    if (best.name)
        fail(EXIT_WRONG_CALL, "unknown command '%s'; did you mean '%s'?", first, best.name);
    fail(EXIT_WRONG_CALL, "unknown command '%s'; see 'lakedex --help'", first);
}

/* Returns the words after the command's name. */
static char **parse_command(invocation *call, char **words) {
    bool wants_help = *words && is_help(*words);
    call->given[FLAG_HELP] = wants_help ? *words++ : NULL;
    if (!*words)
        return words;
    char both[2 * LONGEST_NAME];
    snprintf(both, sizeof both, "%s %s", words[0], words[1] ? words[1] : "");
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        bool has_two_words = strchr(COMMANDS[i].name, ' ') && words[1];
        if (!strcmp(COMMANDS[i].name, has_two_words ? both : words[0])) {
            call->command = &COMMANDS[i];
            return words + 1 + has_two_words;
        }
    }
    if (!wants_help && !(words[1] && is_help(words[1])))
        refuse_command(words[0], both);
    call->given[FLAG_HELP] = "true";
    return words;
}

/* ---- Flags ---- */

static _Noreturn void refuse_flag(const command *entry, const char *word) {
    const char *name = word + strspn(word, "-"), *ours = our_word(word);
    if (ours && command_takes(entry, flag_named(ours)))
        fail(EXIT_WRONG_CALL, "%s does not take %s; did you mean %s?", entry->name, word, ours);
    if (flag_named(word) != FLAG_ID_COUNT)
        fail(EXIT_WRONG_CALL, "%s does not take %s; see 'lakedex %s --help'", entry->name, word,
             entry->name);
    nearest best = {0};
    for (flag_id id = 0; id < FLAG_ID_COUNT; id++)
        if (command_takes(entry, id))
            consider(&best, name, FLAGS[id].name);
    if (best.name)
        fail(EXIT_WRONG_CALL, "unknown flag %s; did you mean --%s?", word, best.name);
    if (command_takes(entry, FLAG_OPTION))
        fail(EXIT_WRONG_CALL,
             "unknown flag %s; see 'lakedex %s --help', or give an option of the index as -o "
             "%s=VALUE",
             word, entry->name, name);
    fail(EXIT_WRONG_CALL, "unknown flag %s; see 'lakedex %s --help'", word, entry->name);
}

static void add(ldx_options *options, const char *key, const char *value, size_t size) {
    if (ldx_options_add_bytes(options, key, value, size) != LDX_OK)
        allocated(NULL);
}

/* A name that holds a comma or starts with a space goes in double quotes. */
static void add_columns(ldx_options *options, const char *list) {
    const char *next = list;
    do {
        const char *name = next + strspn(next, " ");
        bool is_quoted = *name == '"';
        name += is_quoted;
        size_t size = strcspn(name, is_quoted ? "\"" : ",");
        next = name + size + (is_quoted && name[size]);
        next += strspn(next, " ");
        while (!is_quoted && size && name[size - 1] == ' ')
            size--;
        if (!size || (*next && *next != ',') || (is_quoted && !name[size]))
            fail(EXIT_WRONG_CALL, "--select '%s' is not a list of names such as a,b,\"c,d\"", list);
        add(options, "select", name, size);
    } while (*next++);
}

/* False if the setting is not KEY=VALUE. */
static bool add_setting(ldx_options *options, const char *prefix, const char *setting) {
    const char *value = strchr(setting, '=');
    if (!value || value == setting)
        return false;
    char *key = NULL;
    if (asprintf(&key, "%s.%.*s", prefix, (int)(value - setting), setting) < 0)
        allocated(NULL);
    add(options, key, value + 1, strlen(value + 1));
    free(key);
    return true;
}

static void set_flag(invocation *call, flag_id id, const char *value) {
    const flag *entry = &FLAGS[id];
    if (call->given[id] && entry->value && !entry->repeats)
        fail(EXIT_WRONG_CALL, "--%s is given twice", entry->name);
    call->given[id] = value;
    if (id == FLAG_SELECT) {
        add_columns(call->options[TO_CALL], value);
    } else if (id == FLAG_OPTION) {
        if (!add_setting(call->options[TO_CALL], "option", value))
            fail(EXIT_WRONG_CALL, "-o takes KEY=VALUE, such as nprobe=32, not '%s'", value);
    } else if (id == FLAG_PARAM) {
        if (!add_setting(call->options[TO_CALL], "param", value))
            fail(EXIT_WRONG_CALL, "--param takes NAME=VALUE, such as lang=en, not '%s'", value);
    } else if (id == FLAG_STORAGE) {
        if (!add_setting(call->options[TO_SESSION], "storage", value)) /* it may be a secret */
            fail(EXIT_WRONG_CALL, "--storage takes KEY=VALUE, such as region=eu-west-1");
    } else if (id == FLAG_CATALOG_OPTION) {
        if (!add_setting(call->options[TO_SESSION], "catalog", value))
            fail(EXIT_WRONG_CALL, "--catalog-option takes KEY=VALUE, such as warehouse=main");
    } else if (entry->target != TO_COMMAND) {
        char key[LONGEST_NAME] = "";
        for (size_t i = 0; entry->name[i]; i++)
            key[i] = entry->name[i] == '-' ? '_' : entry->name[i];
        add(call->options[entry->target], key, value, strlen(value));
    }
}

/* Takes --name VALUE, --name=VALUE, -k VALUE and -kVALUE. Returns the last word that it used. */
static char **parse_flag(invocation *call, char **words) {
    char *word = *words, *value = word;
    if (word[1] == '-')
        strsep(&value, "=");
    else
        value = word[2] ? word + 2 + (word[2] == '=') : NULL;
    flag_id id = flag_named(word);
    if (!command_takes(call->command, id))
        refuse_flag(call->command, word);
    const flag *entry = &FLAGS[id];
    if (!entry->value && value)
        fail(EXIT_WRONG_CALL, "--%s takes no value", entry->name);
    if (entry->value && !value)
        value = *++words;
    if (entry->value && !value)
        fail(EXIT_WRONG_CALL, "%s needs a value: %s %s", word, word, entry->value);
    set_flag(call, id, value ? value : "true");
    return words;
}

/* ---- Operands ---- */

static void check_operands(const invocation *call) {
    const char *name = call->command->name, *operands = call->command->operands;
    size_t wanted = *operands != '\0', least_wanted = 0;
    for (const char *at = operands; *at; at++) {
        wanted += *at == ' ';
        least_wanted = *at == '[' ? wanted - 1 : least_wanted;
    }
    if (call->operand_count < wanted && (least_wanted == 0 || call->operand_count != least_wanted))
        fail(EXIT_WRONG_CALL, "%s needs %s, as in:\n  %s", name, operands, call->command->example);
    if (call->operand_count > wanted && !strstr(operands, "..."))
        fail(EXIT_WRONG_CALL,
             "unexpected '%s'; a value needs its flag, and quotes if it has spaces, as in:\n  %s",
             call->operands[wanted], call->command->example);
}

/* A negative number is an operand, so that it gets the message that fits. */
static bool is_flag(const char *word) { return word[0] == '-' && !strchr("0123456789.", word[1]); }

void invocation_init(invocation *call, char **words) {
    *call = (invocation){0};
    for (size_t i = 0; i < TO_COMMAND; i++)
        call->options[i] = allocated(ldx_options_new());
    if (ldx_options_add(call->options[TO_SESSION], "_flags", "true") != LDX_OK)
        allocated(NULL);
    /* Before anything is parsed, as the call itself may be what is wrong. */
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++)
        if (!strcmp(*word, "--json"))
            console_report_failure_as_json("{");
    call->operands = words = parse_command(call, words);
    if (!call->command)
        return;
    for (bool flags_ended = false; *words; words++) {
        if (flags_ended || !is_flag(*words))
            call->operands[call->operand_count++] = *words;
        else if (!strcmp(*words, "--"))
            flags_ended = true;
        else
            words = parse_flag(call, words);
    }
    if (!call->given[FLAG_HELP])
        check_operands(call);
}

void invocation_release(invocation *call) {
    console_watch(NULL);
    ldx_table_close(call->table);
    ldx_session_close(call->session);
    for (size_t i = 0; i < TO_COMMAND; i++)
        ldx_options_free(call->options[i]);
}
