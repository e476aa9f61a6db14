/* --help and the manual page. */
#include "usage/help.h"

#include "console.h"

#include <string.h>

enum { LINE_WIDTH = 80, HELP_COLUMN = 30, TEXT_SIZE = 256 };

/* Such as "-o, --option KEY=VALUE". */
static const char *flag_spelling(const flag *entry, char text[TEXT_SIZE]) {
    int size = entry->letter ? snprintf(text, TEXT_SIZE, "-%c", entry->letter) : 0;
    if (entry->name[1])
        size += snprintf(text + size, TEXT_SIZE - size, "%s--%s", size ? ", " : "", entry->name);
    if (entry->value)
        snprintf(text + size, TEXT_SIZE - size, " %s", entry->value);
    return text;
}

static const char *flag_meaning(const flag *entry, char text[TEXT_SIZE]) {
    snprintf(text, TEXT_SIZE, entry->choices ? "%s [%s]" : "%s", entry->help, entry->choices);
    return text;
}

/* ---- Help ---- */

/* The first line is already `indent` columns in. */
static void print_wrapped(FILE *stream, const char *text, int indent) {
    for (int column = indent; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = fprintf(stream, "\n%*s", indent, "") - 1;
        column += fprintf(stream, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    fputc('\n', stream);
}

void print_overview(FILE *stream) {
    fprintf(stream, "lakedex: %s\n\nUsage: lakedex COMMAND [ARGUMENT]... [FLAG]...\n\nCommands:\n",
            ABOUT);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        fprintf(stream, "  %-15s%s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputc('\n', stream);
    print_wrapped(stream, CONVENTIONS, 0);
    fprintf(stream, "\nExample:\n  %s\n  %s\n", COMMANDS[0].example, COMMANDS[1].example);
    fputs("\n'lakedex COMMAND --help' lists its flags; 'lakedex --version' prints the version.\n",
          stream);
}

void print_help(const command *entry) {
    fprintf(results, "lakedex %s: %s\n\nUsage: lakedex %s %s%s\n\n", entry->name, entry->summary,
            entry->name, entry->operands, *entry->flags != FLAG_HELP ? " [FLAG]..." : "");
    print_wrapped(results, entry->details, 0);
    fputs("\nFlags:\n", results);
    for (flag_id id = 0; id < FLAG_ID_COUNT; id++) {
        char text[TEXT_SIZE];
        if (!command_takes(entry, id))
            continue;
        fprintf(results, "  %-*s", HELP_COLUMN - 2, flag_spelling(&FLAGS[id], text));
        print_wrapped(results, flag_meaning(&FLAGS[id], text), HELP_COLUMN);
    }
    fprintf(results, "\nExample:\n  %s\n", entry->example);
}

/* ---- The manual page ---- */

/* A line of roff: `request`, then text in which dashes and quotes stay as they are typed. */
static void print_roff(const char *request, const char *text) {
    fputs(request, results);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '"'  ? "\\(dq"
                                             : NULL;
        if (escape)
            fputs(escape, results);
        else
            fputc(*text, results);
    }
    fputc('\n', results);
}

static void print_manual_entry(const command *entry) {
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "lakedex %s %s", entry->name, entry->operands);
    print_roff(".SS ", text);
    snprintf(text, sizeof text, "To %s.", entry->summary);
    print_roff("", text);
    print_roff("", entry->details);
    const char *request = ".PP\nFlags:\n.B ";
    for (flag_id id = 0; id < FLAG_HELP; id++) {
        if (command_takes(entry, id)) {
            flag_spelling(&FLAGS[id], text);
            text[strcspn(text, ", ")] = '\0';
            print_roff(request, text);
            request = ".B ";
        }
    }
    print_roff(".IP\n", entry->example);
}

int print_manual(invocation *call) {
    (void)call;
    fputs(".TH LAKEDEX 1 \"\" \"lakedex " LDX_VERSION "\"\n.nh\n.ad l\n", results);
    print_roff(".SH NAME\nlakedex \\- ", ABOUT);
    fputs(".SH SYNOPSIS\n.B lakedex\nCOMMAND [ARGUMENT]... [FLAG]...\n", results);
    print_roff(".SH DESCRIPTION\n", CONVENTIONS);
    fputs(".SH COMMANDS\n", results);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        print_manual_entry(&COMMANDS[i]);
    fputs(".SH FLAGS\n", results);
    for (flag_id id = 0; id < FLAG_ID_COUNT; id++) {
        char text[TEXT_SIZE];
        print_roff(".TP\n.B ", flag_spelling(&FLAGS[id], text));
        print_roff("", flag_meaning(&FLAGS[id], text));
    }
    fputs(".SH ENVIRONMENT\n", results);
    for (size_t i = 0; VARIABLES[i][0]; i++) {
        print_roff(".TP\n.B ", VARIABLES[i][0]);
        print_roff("", VARIABLES[i][1]);
    }
    return EXIT_SUCCESS;
}
