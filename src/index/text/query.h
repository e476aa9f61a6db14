/* From what a user typed to the patterns that are looked for in each column. */
#ifndef LDX_INDEX_TEXT_QUERY_H
#define LDX_INDEX_TEXT_QUERY_H

#include "index/text/analyser.h"
#include "index/text/pattern.h"

/* In one column. A word that is repeated counts once, unless it is in a phrase. */
enum { LDX_MOST_QUERY_TERMS = 1024, LDX_MOST_TEXT_COLUMNS = 16 };

typedef enum ldx_match { LDX_MATCH_ANY, LDX_MATCH_ALL, LDX_MATCH_PHRASE } ldx_match;
typedef enum ldx_role { LDX_OPTIONAL, LDX_REQUIRED, LDX_EXCLUDED } ldx_role;

typedef struct ldx_query_syntax {
    ldx_match match;
    bool has_operators; /* +required -excluded "a phrase" prefix* */
    size_t column_count;
    ldx_analyser *analysers; /* one for each column */
} ldx_query_syntax;

/* One pattern in one column. A row meets a clause if it has any of the clause's terms, which are
 * neighbours in the query. */
typedef struct ldx_query_term {
    size_t start, size; /* of its pattern */
    uint32_t column;
    uint32_t clause;
    uint32_t repeats; /* how often the query has it */
    ldx_role role;
} ldx_query_term;

/* Starts zeroed. */
typedef struct ldx_text_query {
    ldx_buffer terms; /* of ldx_query_term */
    ldx_buffer patterns;
} ldx_text_query;

/* Fails only for want of memory, or for too many terms. */
LDX_MUST_USE ldx_status ldx_text_query_parse(ldx_context *ctx, const ldx_query_syntax *syntax,
                                             ldx_bytes text, ldx_text_query *query);
void ldx_text_query_release(ldx_text_query *query);

static inline ldx_bytes ldx_query_pattern(const ldx_text_query *query, const ldx_query_term *term) {
    return (ldx_bytes){query->patterns.data + term->start, term->size};
}

/* Appends it as one would type it with operators. Check ldx_buffer_status afterwards. */
void ldx_query_term_print(ldx_context *ctx, const ldx_text_query *query, const ldx_query_term *term,
                          ldx_buffer *text);

#endif
