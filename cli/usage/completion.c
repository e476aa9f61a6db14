/* Shell completion. The scripts only ask the command itself, so there is one set of rules and they
 * never go out of date. When it offers nothing, the shell completes file names. */
#include "console.h"
#include "usage/arguments.h"
#include "usage/help.h"

#include <string.h>

static const char BASH[] =
    "_lakedex() {\n"
    "    mapfile -t COMPREPLY < <(lakedex --complete \"${COMP_WORDS[@]:1:COMP_CWORD}\")\n"
    "}\n"
    "complete -o default -F _lakedex lakedex\n";

static const char ZSH[] =
    "#compdef lakedex\n"
    "_lakedex() {\n"
    "    compadd -- ${(f)\"$(lakedex --complete \"${(@)words[2,CURRENT]}\")\"} || _files\n"
    "}\n"
    "if [[ $funcstack[1] == _lakedex ]]; then _lakedex; else compdef _lakedex lakedex; fi\n";

static const char FISH[] =
    "function __lakedex_complete\n"
    "    set -l word (commandline -ct)\n"
    "    lakedex --complete (commandline -opc)[2..] \"$word\" | string match -r '.+'\n"
    "    or __fish_complete_path \"$word\"\n"
    "end\n"
    "complete -c lakedex -f -a '(__lakedex_complete)'\n";

int print_completion(invocation *call) {
    const char *shell = call->operands[0];
    const char *script = !strcmp(shell, "bash")   ? BASH
                         : !strcmp(shell, "zsh")  ? ZSH
                         : !strcmp(shell, "fish") ? FISH
                                                  : NULL;
    if (!script)
        fail(EXIT_WRONG_CALL, "no completion for '%s'; use bash, zsh or fish", shell);
    fputs(script, results);
    return EXIT_SUCCESS;
}

/* Prints the first of the words if it starts as `typed` does. Returns the others. */
static const char *offer(const char *words, const char *typed) {
    size_t length = strcspn(words, " ");
    if (!strncmp(words, typed, strlen(typed)))
        fprintf(results, "%.*s\n", (int)length, words);
    return words + length + (words[length] == ' ');
}

static void offer_each(const char *words, const char *typed) {
    while (words && *words)
        words = offer(words, typed);
}

static void complete_argument(const command *entry, const char *before, const char *typed) {
    char spellings[FLAG_ID_COUNT][32];
    for (flag_id id = 0; id < FLAG_ID_COUNT; id++) {
        const flag *known = &FLAGS[id];
        snprintf(spellings[id], sizeof spellings[id], "-%s%s", known->name[1] ? "-" : "",
                 known->name);
        if (known->value && !strcmp(before, spellings[id])) {
            offer_each(known->choices, typed);
            return;
        }
    }
    offer_each(entry->choices, typed);
    for (flag_id id = 0; id < FLAG_ID_COUNT && *typed == '-'; id++)
        if (command_takes(entry, id))
            offer(spellings[id], typed);
}

void print_candidates(char *const *words, size_t count) {
    for (size_t i = 0; i < COMMAND_COUNT && count; i++) {
        const char *name = COMMANDS[i].name, *typed = words[count - 1];
        size_t length = strcspn(name, " ");
        const char *second = name[length] ? name + length + 1 : NULL;
        if (count == 1 && (!i || strncmp(COMMANDS[i - 1].name, name, length + 1) != 0))
            offer(name, typed);
        if (count == 1 || strlen(words[0]) != length || strncmp(words[0], name, length) != 0)
            continue;
        if (second && count == 2)
            offer(second, typed);
        else if (!second || !strcmp(second, words[1]))
            complete_argument(&COMMANDS[i], words[count - 2], typed);
    }
}
