/* Shell completion. The scripts only ask the command itself, so there is one set of rules and they
 * never go out of date. When it offers nothing, the shell completes file names. */
#include "console.h"
#include "usage/arguments.h"
#include "usage/help.h"

#include <string.h>

/* bash makes three words of --flag=value, so the = is taken out. */
static const char BASH[] =
    "_lakedex() {\n"
    "    local word words=()\n"
    "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD}\"; do [[ $word == = ]] || words+=(\"$word\"); "
    "done\n"
    "    [[ $word == = ]] && words+=('')\n"
    "    mapfile -t COMPREPLY < <(\"${1/#\\~/$HOME}\" --complete \"${words[@]}\")\n"
    "}\n"
    "complete -o default -F _lakedex lakedex\n";

static const char ZSH[] =
    "#compdef lakedex\n"
    "_lakedex() {\n"
    "    compadd -- ${(f)\"$(${~words[1]} --complete \"${(@)words[2,CURRENT]}\")\"} || _files\n"
    "}\n"
    "if [[ $funcstack[1] == _lakedex ]]; then _lakedex; else compdef _lakedex lakedex; fi\n";

static const char FISH[] = "function __lakedex_complete\n"
                           "    set -l before (commandline -opc)\n"
                           "    set -l word (commandline -ct)\n"
                           "    set -l program (string replace -r '^~' $HOME $before[1])\n"
                           "    $program --complete $before[2..] \"$word\" | string match -r '.+'\n"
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

/* Prints, after `lead`, each of the words with which that starts as `typed` does. */
static void offer(const char *lead, const char *words, const char *typed) {
    for (; words && *words; words += strspn(words, " ")) {
        char whole[2 * LONGEST_NAME];
        size_t length = strcspn(words, " ");
        snprintf(whole, sizeof whole, "%s%.*s", lead, (int)length, words);
        if (!strncmp(whole, typed, strlen(typed)))
            fprintf(results, "%s\n", whole);
        words += length;
    }
}

static void complete_argument(const command *entry, const char *before, const char *typed) {
    flag_id open = *before == '-' ? flag_named(before) : FLAG_ID_COUNT;
    if (command_takes(entry, open) && FLAGS[open].value) {
        offer("", FLAGS[open].choices, typed);
        return;
    }
    offer("", entry->choices, typed);
    for (flag_id id = 0; id < FLAG_ID_COUNT && *typed == '-'; id++) {
        if (!command_takes(entry, id))
            continue;
        char with_value[LONGEST_NAME];
        snprintf(with_value, sizeof with_value, "--%s=", FLAGS[id].name);
        offer(FLAGS[id].name[1] ? "--" : "-", FLAGS[id].name, typed);
        offer(with_value, strchr(typed, '=') ? FLAGS[id].choices : NULL, typed);
    }
}

void print_candidates(char *const *words, size_t count) {
    const char *typed = count ? words[count - 1] : "";
    if (count == 1 && *typed == '-')
        offer("--", "help version", typed);
    for (size_t i = 0; i < COMMAND_COUNT && count; i++) {
        char first[LONGEST_NAME], *second = first;
        snprintf(first, sizeof first, "%s", COMMANDS[i].name);
        strsep(&second, " ");
        bool is_repeat = i && second && !strncmp(COMMANDS[i - 1].name, first, strlen(first));
        if (count == 1 && !is_repeat)
            offer("", first, typed);
        if (count == 1 || strcmp(words[0], first) != 0)
            continue;
        if (second && count == 2)
            offer("", second, typed);
        else if (!second || !strcmp(second, words[1]))
            complete_argument(&COMMANDS[i], words[count - 2], typed);
    }
}
