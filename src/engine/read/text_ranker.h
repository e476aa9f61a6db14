/* One configured keyword search and its queries, as the ranker of a pipeline. */
#ifndef LDX_ENGINE_READ_TEXT_RANKER_H
#define LDX_ENGINE_READ_TEXT_RANKER_H

#include "engine/read/pipeline.h"
#include "engine/read/search_scope.h"
#include "engine/read/text_scope.h"
#include "index/text/rank.h"

/* The keys of a search's options that only keywords have. */
#define LDX_TEXT_KEYS "text", "text_column", "text_weight", "match", "operators", "_has_text"

typedef struct ldx_text_ranker {
    ldx_ranker ranker;
    ldx_view *view;
    ldx_text_scope *scope;
    double weights[LDX_MOST_TEXT_COLUMNS];
    struct ldx_filter_rows *filtered; /* NULL unless it applied a filter of its own */
    const ldx_matches *matches;       /* NULL if there is no filter */
    size_t count;
    ldx_buffer queries; /* of ldx_text_query */

    ldx_text_report report;
    ldx_buffer term_rows; /* of uint64_t, for the first query's terms, if it explains itself */
} ldx_text_ranker;

/* Whether the options ask for keywords. If not, fails for a key that only those have. */
LDX_MUST_USE ldx_status ldx_search_has_text(ldx_context *ctx, const ldx_options *options,
                                            bool *has_text);

/* `columns` is a name, or a list such as "title^2,body". With `vectors`, the scope of the other
 * half of a hybrid search, it borrows the rows that pass the filter. `ranker` starts zeroed, and is
 * to be released also after a failure. */
LDX_MUST_USE ldx_status ldx_text_ranker_init(ldx_context *ctx, ldx_text_ranker *ranker,
                                             ldx_view *view, const char *columns,
                                             const ldx_options *options,
                                             const ldx_search_scope *vectors);
void ldx_text_ranker_release(ldx_text_ranker *ranker);

/* Adds to a report, which may have the fields of the search of the vectors. */
LDX_MUST_USE ldx_status ldx_text_ranker_describe(ldx_context *ctx, const ldx_text_ranker *ranker,
                                                 bool explains, json_t *report);

#endif
