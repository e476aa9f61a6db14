/* Query vectors in delimited text, one to a row: a number in each field, or a list in one field.
 *
 * Rows above the data that hold no numbers are titles, and the last of them is the header. What
 * could be read in two ways is refused or warned of, never guessed in silence. */
#include "input/vectors.h"

#include <math.h>
#include <string.h>

static const char DELIMITERS[] = ";\t|, ";
enum { DELIMITER_COUNT = sizeof DELIMITERS - 1 };

typedef struct record {
    char **fields;
    size_t count, capacity;
    char delimiter;
} record;

typedef struct csv_reader {
    vectors *queries;
    char *rest;
    size_t next_line;
    size_t rank, delimiters_before; /* of the last record: its delimiter, and how many it had */
    record header, row;
    size_t *columns, column_count; /* the fields that make a vector, if the header numbers them */
    bool saw_point, saw_decimal_comma;
    size_t doubtful_line; /* the first with a number such as 1,234, or 0 */
} csv_reader;

/* ---- Records ---- */

/* The delimiter that gives as many fields as the record before had, else the first in rank that
 * occurs. Commas rank low, since they may be decimal marks. */
static char choose_delimiter(csv_reader *reader, const size_t counts[DELIMITER_COUNT]) {
    bool is_as_before = reader->delimiters_before && DELIMITERS[reader->rank] != ' ' &&
                        counts[reader->rank] == reader->delimiters_before;
    if (!is_as_before)
        for (reader->rank = 0; reader->rank + 1 < DELIMITER_COUNT && !counts[reader->rank];)
            reader->rank++;
    reader->delimiters_before = counts[reader->rank];
    return DELIMITERS[reader->rank];
}

/* Finds where the record ends and which delimiter it has. */
static char *scan_record(csv_reader *reader, char *delimiter) {
    size_t counts[DELIMITER_COUNT] = {0};
    bool quoted = false;
    char *at = reader->rest;
    for (; *at && (quoted || !strchr("\r\n", *at)); at++) {
        const char *found = quoted ? NULL : strchr(DELIMITERS, *at);
        bool is_padding = *at == '\t' && strchr(",\r\n", at[strspn(at, " \t")]);
        if (found && !is_padding)
            counts[found - DELIMITERS]++;
        quoted ^= *at == '"';
        reader->next_line += *at == '\n';
    }
    if (quoted)
        vectors_fail(reader->queries, "a quote is never closed");
    *delimiter = choose_delimiter(reader, counts);
    return at;
}

static char *trimmed(char *start, char *end) {
    static const char PADDING[] = " \t\"'\xC2\xA0"; /* the last two are a no-break space */
    while (start < end && strchr(PADDING, end[-1]))
        end--;
    *end = '\0';
    return start + strspn(start, PADDING);
}

static void read_record(csv_reader *reader, record *row) {
    reader->queries->line = reader->next_line;
    char *start = reader->rest, *end = scan_record(reader, &row->delimiter);
    reader->rest = end + (*end != '\0') + !strncmp(end, "\r\n", 2);
    reader->next_line++;
    row->count = 0;
    bool quoted = false;
    for (char *at = start; at <= end; at++) {
        quoted ^= *at == '"';
        if (at < end && (quoted || *at != row->delimiter))
            continue;
        char *field = trimmed(start, at);
        row->fields = grown(row->fields, &row->capacity, row->count + 1, sizeof *row->fields);
        if (*field || row->delimiter != ' ')
            row->fields[row->count++] = field;
        start = at + 1;
    }
    while (row->count && !*row->fields[row->count - 1])
        row->count--;
}

/* ---- Numbers ---- */

static bool read_number(const char *field, double *value) {
    char text[128];
    if (!strchr(field, ',') || strlen(field) >= sizeof text)
        return parse_number(field, value);
    memcpy(text, field, strlen(field) + 1);
    *strchr(text, ',') = '.';
    return parse_number(text, value);
}

static void note_decimal_mark(csv_reader *reader, const char *field) {
    const char *digits = field + strspn(field, "+-"), *comma = strchr(digits, ',');
    bool may_group = comma && *digits != '0' && comma - digits <= 3 && strlen(comma + 1) == 3;
    if (may_group && !reader->doubtful_line)
        reader->doubtful_line = reader->queries->line;
    reader->saw_decimal_comma |= comma && !may_group;
    reader->saw_point |= strchr(field, '.') != NULL;
    if (reader->saw_decimal_comma && reader->saw_point)
        vectors_fail(reader->queries,
                     "'%s': the file has both decimal commas and points; write 1234.5", field);
}

/* ---- Rows ---- */

/* Not "#DIV/0!", which a spreadsheet leaves in place of a number. */
static bool is_comment(const char *field) {
    return (*field == '#' && strchr("# ", field[1])) || !strncmp(field, "```", 3);
}

static bool is_list(const char *field) {
    bool opens = *field == '[' || (*field && strchr("({", *field) && strchr(field, ','));
    return opens && strpbrk(field, "0123456789") && strchr("])}", field[strlen(field) - 1]);
}

/* A column that names the rows. pandas leaves the name of its own empty. */
static bool is_row_label(const char *name) {
    static const char *const LABELS[] = {"",         "id",   "index", "query",
                                         "query_id", "text", "label", "Unnamed: 0"};
    for (size_t i = 0; name && i < COUNT_OF(LABELS); i++)
        if (!strcasecmp(name, LABELS[i]))
            return true;
    return false;
}

/* Whether the row has nothing like a number or a list. */
static bool is_all_words(const record *row) {
    for (size_t i = 0; i < row->count; i++) {
        double value;
        const char *field = row->fields[i];
        if (is_list(field) || strstr(field, "\"[") || read_number(field, &value))
            return false;
    }
    return true;
}

/* Whether the row is the names that pandas gives columns: 0, 1, 2... beside any labels. Without a
 * label it could be a query too, so what follows decides. */
static bool is_numbered_header(const csv_reader *reader) {
    enum { TOO_LONG_FOR_CHANCE = 8 };
    size_t numbers = 0;
    bool are_labels = true;
    for (size_t i = 0; i < reader->row.count; i++) {
        char expected[24];
        snprintf(expected, sizeof expected, "%zu", numbers);
        if (!strcmp(reader->row.fields[i], expected))
            numbers++;
        else if (read_number(reader->row.fields[i], &(double){0}))
            return false;
        else
            are_labels &= is_row_label(reader->row.fields[i]);
    }
    if (numbers < reader->row.count)
        return are_labels || numbers >= TOO_LONG_FOR_CHANCE;
    bool rows_follow = strpbrk(reader->rest, "0123456789") != NULL;
    if (!rows_follow || (numbers < TOO_LONG_FOR_CHANCE && !strchr(reader->rest, '.')))
        return false;
    warn("%s, line %zu: taking 0, 1, 2... as column names; write 0.0 if it is a query",
         reader->queries->source, reader->queries->line);
    return true;
}

static bool is_heading(const csv_reader *reader) {
    if (reader->queries->count)
        return false;
    return is_all_words(&reader->row) || (!reader->header.count && is_numbered_header(reader));
}

static size_t stem_size(const char *name) {
    size_t size = strlen(name);
    while (size && strchr("0123456789", name[size - 1]))
        size--;
    return size;
}

/* If most of the header is one stem with the numbers from 0 or 1 up, such as e0, e1 and e2, those
 * columns are the vector, by number. Tools that sort names put e10 before e2. */
static void find_numbered_columns(csv_reader *reader) {
    const record *header = &reader->header;
    const char *middle = header->fields[header->count / 2];
    size_t stem = stem_size(middle), found = 0, run = 0;
    size_t *places = allocated(calloc(header->count + 2, sizeof *places)); /* from 1, by number */
    for (size_t i = 0; i < header->count; i++) {
        const char *name = header->fields[i];
        if (stem_size(name) != stem || strncmp(name, middle, stem) != 0 || !name[stem])
            continue;
        size_t number = strtoull(name + stem, NULL, 10);
        if (number <= header->count)
            places[number] = i + 1;
        found++;
    }
    for (const size_t *place = places + !places[0]; *place; place++)
        places[run++] = *place - 1;
    free(reader->columns);
    reader->columns = places;
    reader->column_count = run == found && run > 1 && 2 * run > header->count ? run : 0;
}

static const char *column_name(const csv_reader *reader, size_t column) {
    return column < reader->header.count ? reader->header.fields[column] : NULL;
}

/* The field under the searched column's name, else the only list, else NULL. */
static char *list_field(const csv_reader *reader) {
    char *found = NULL;
    size_t lists = 0;
    for (size_t i = 0; i < reader->row.count; i++) {
        const char *name = column_name(reader, i);
        char *field = reader->row.fields[i];
        if (name && !strcmp(name, reader->queries->column) && strpbrk(field, "[,; "))
            return field;
        if (is_list(field)) {
            found = field;
            lists++;
        }
    }
    if (lists > 1)
        vectors_fail(reader->queries, "several fields hold lists; name the one to use '%s'",
                     reader->queries->column);
    return found;
}

static void add_field(csv_reader *reader, size_t column) {
    const char *field = column < reader->row.count ? reader->row.fields[column] : "";
    double value;
    if (!read_number(field, &value))
        vectors_fail(reader->queries, "field %zu is '%.40s', not a number; correct it, or %s",
                     column + 1, field,
                     reader->column_count ? "remove the row"
                                          : "name its column 'label' in a header to skip it");
    note_decimal_mark(reader, field);
    vectors_add(reader->queries, value);
}

/* What a spreadsheet writes before a row that sums up those above it. */
static bool is_summary_label(const char *field) {
    static const char *const WORDS[] = {"total", "totals",  "grand total", "subtotal",
                                        "sum",   "average", "mean",        "count"};
    size_t size = strcspn(field, ":(");
    while (size && field[size - 1] == ' ')
        size--;
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (strlen(WORDS[i]) == size && !strncasecmp(field, WORDS[i], size))
            return true;
    return false;
}

/* Whether the row's vector is the sum or the mean of those before it, as far as digits allow. */
static bool sums_up(const vectors *queries) {
    size_t last = queries->count - 1, dimension = queries->dimension;
    bool is_sum = last > 0, is_mean = last > 0;
    for (size_t at = 0; at < dimension; at++) {
        double sum = 0, scale = 0, own = queries->values[last * dimension + at];
        for (size_t row = 0; row < last; row++) {
            sum += queries->values[row * dimension + at];
            scale += fabsf(queries->values[row * dimension + at]);
        }
        double slack = 0.005 + 0.001 * scale;
        is_sum &= fabs(sum - own) <= slack;
        is_mean &= fabs(sum - own * (double)last) <= slack * (double)last;
    }
    return is_sum || is_mean;
}

/* A query can be called "mean" too, but then its numbers do not add up. */
static void drop_summary_row(csv_reader *reader) {
    vectors *queries = reader->queries;
    const char *label = NULL;
    for (size_t i = 0; i < reader->row.count; i++)
        label = is_summary_label(reader->row.fields[i]) ? reader->row.fields[i] : label;
    if (label && sums_up(queries)) {
        warn("%s, line %zu: skipping the row '%.40s', which sums up the others", queries->source,
             queries->line, label);
        queries->size = --queries->count * queries->dimension;
    } else if (label && strcasestr(label, "total") && !strpbrk(reader->rest, "0123456789")) {
        vectors_fail(queries,
                     "the last row, '%.40s', may be a query or a spreadsheet's total; remove it, "
                     "or give it another label",
                     label);
    }
}

static void add_row(csv_reader *reader) {
    char *list = list_field(reader);
    if (list) {
        vectors_add_list(reader->queries, list);
        return;
    }
    if (reader->column_count && reader->row.count > reader->header.count)
        vectors_fail(reader->queries, "the row has %zu fields, but the header has %zu",
                     reader->row.count, reader->header.count);
    for (size_t i = 0; i < reader->column_count; i++)
        add_field(reader, reader->columns[i]);
    for (size_t i = 0; i < reader->row.count && !reader->column_count; i++)
        if (!is_row_label(column_name(reader, i)))
            add_field(reader, i);
    vectors_end(reader->queries);
}

void read_csv(vectors *queries, const input_file *file) {
    csv_reader reader = {.queries = queries, .rest = file_text(file), .next_line = 1};
    while (*reader.rest) {
        read_record(&reader, &reader.row);
        if (!reader.row.count || is_comment(reader.row.fields[0]))
            continue;
        if (is_heading(&reader)) {
            record spare = reader.header;
            reader.header = reader.row;
            reader.row = spare;
            find_numbered_columns(&reader);
        } else {
            add_row(&reader);
            drop_summary_row(&reader);
        }
    }
    if (reader.doubtful_line && !reader.saw_decimal_comma) {
        queries->line = reader.doubtful_line;
        vectors_fail(queries, "in a number such as 1,234 the comma may be a decimal mark or group "
                              "thousands; write 1.234 or 1234");
    }
    free(reader.columns);
    free(reader.header.fields);
    free(reader.row.fields);
}
