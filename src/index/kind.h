/* An index type: its lifecycle, and a table of methods for each sort of search that it answers. It
 * does not know which table it serves.
 *
 * Its files hold ids, and so does an open segment, which therefore serves every version of the
 * table. A call brings the id map that turns them into one version's positions. An id that the map
 * lacks is a row that no longer counts. */
#ifndef LDX_INDEX_KIND_H
#define LDX_INDEX_KIND_H

#include "base/cache.h"
#include "base/id_map.h"
#include "base/json.h"
#include "base/metric.h"
#include "base/top_k.h"
#include "index/code_recall.h"
#include "index/source.h"
#include "store/file_set.h"

typedef struct ldx_kind ldx_kind;
struct ldx_predicate;
struct ldx_answer;

/* What is to be built. */
typedef struct ldx_index_spec {
    const ldx_kind *kind;
    const char *dialect; /* whose bytes to write: "paimon" or "lance" */
    const ldx_field *column;
    size_t dimension; /* this and `metric` are for vectors alone */
    ldx_metric metric;
    const ldx_options *options; /* after `configure`: complete, and comparable as text */
    uint64_t seed;
} ldx_index_spec;

typedef struct ldx_estimate {
    uint64_t file_bytes;
    size_t least_memory;  /* of ldx_working_budget, to train and build on one thread */
    uint64_t sample_rows; /* that `train` wants; 0 if the kind has no model */
    uint64_t shard_rows;  /* the kind's own default shard size; 0 for as large as fits */
} ldx_estimate;

/* A segment as it is stored. */
typedef struct ldx_stored_index {
    const char *dialect;
    const ldx_field *column;
    const ldx_file_set *files;
    ldx_bytes details;
    uint32_t details_version;
    const json_t *notes; /* the kind's own, or NULL */
    uint64_t rows;       /* that it was built over, as its record says */
    bool leads_search;   /* a search is about to want its model, which others may share */
} ldx_stored_index;

/* A segment being written. The engine owns and releases all of it. */
typedef struct ldx_new_index {
    const ldx_id_map *ids;
    ldx_file_set
        *files; /* stays empty if there was no vector to index and the format allows that */
    ldx_buffer details;
    uint32_t details_version;
    json_t *notes;   /* advice for later searches, such as the recall of its codes; may stay NULL */
    bool is_private; /* it is for the sidecar, which only lakedex reads */
} ldx_new_index;

/* An open segment, safe for many threads. An implementation starts with this struct. */
typedef struct ldx_index {
    const ldx_kind *kind;
    ldx_cache_owner cache; /* of what is read from its files; ldx_index_open sets it up */
    size_t dimension;
    ldx_metric metric;
    uint64_t model_hash; /* equal for segments that `merge` can join; 0 if it cannot */
    uint64_t entries;    /* rows in its files */
    uint64_t max_effort; /* at which a vector search visits everything */
    bool exact_distances;
    ldx_code_recall code_recall; /* from its notes, else as `open` expects it to be */
    bool needs_rescoring; /* its distances only rank its own rows, so the engine replaces them */
    bool hides_rows;      /* `verify` cannot tell which rows it holds, and marks none */
    ldx_options options;  /* as `configure` would give them, as far as the files tell */
} ldx_index;

/* An open segment in one version of the table. */
typedef struct ldx_mapped_index {
    ldx_index *index;
    const ldx_id_map *ids;
    /* For searches. The owner of what is derived from both, which outlives versions that leave the
     * map as it is; and how many of its rows may be returned. */
    ldx_cache_owner *cache;
    uint64_t rows;
} ldx_mapped_index;

typedef struct ldx_vector_request {
    const float *queries; /* finite, not normalised */
    size_t count;
    const ldx_rowset *filter; /* NULL for every row that the id maps place */
    ldx_cache_owner *scope;   /* of what holds for these segments, maps and filter; may be NULL */
    /* How hard to look: the value of the kind's effort option, which may pass max_effort. If it is
     * 0, a kind that stops itself aims at `recall`, and any other takes its default. */
    uint64_t effort;
    double recall;
    const ldx_options *options; /* the rest of `-o`, checked against `search_options` */
} ldx_vector_request;

/* What a vector search did. Starts zeroed. */
typedef struct ldx_vector_report {
    const char *strategy; /* for --explain; a literal */
    uint64_t effort;      /* the mean, where each query has its own */
    uint64_t rows_scanned;
    uint64_t rows_rescored;
} ldx_vector_report;

typedef struct ldx_vector_search {
    const char *effort_option;  /* "nprobe"; NULL if there is none */
    const char *const *options; /* others that a search takes, ending in NULL; or NULL */
    bool stops_itself;          /* each query takes the effort that it needs for a recall */
    /* Searches disjoint segments of one metric together, offering rows to each query's `best`,
     * which may hold rows already. Offers at least as many as fill it, if that many pass the
     * filter. */
    ldx_status (*search)(ldx_context *ctx, const ldx_mapped_index *segments, size_t count,
                         const ldx_vector_request *request, ldx_top_k *best,
                         ldx_vector_report *report);
} ldx_vector_search;

typedef struct ldx_scalar_search {
    /* Adds what the segment knows of one predicate to `answer`, or leaves `*answered` false. */
    ldx_status (*search)(ldx_context *ctx, const ldx_mapped_index *segment,
                         const struct ldx_predicate *predicate, struct ldx_answer *answer,
                         bool *answered);
} ldx_scalar_search;

/* Some rows' ids, and how often each has what was sought. */
typedef ldx_status (*ldx_found_fn)(ldx_context *ctx, void *payload, const uint32_t *ids,
                                   const uint32_t *counts, size_t count);

/* A score depends on every row of a version, so a segment only gives what scores are made of. */
typedef struct ldx_text_search {
    /* Each row's number of terms. */
    ldx_status (*read_lengths)(ldx_context *ctx, ldx_index *index, ldx_range ids,
                               uint32_t *lengths);
    /* Visits the rows among `ids` that have a pattern of text/pattern.h, and perhaps others that
     * have it. A row that comes several times has the sum of its counts. */
    ldx_status (*find)(ldx_context *ctx, ldx_index *index, ldx_bytes pattern, ldx_range ids,
                       ldx_found_fn visit, void *payload);
} ldx_text_search;

struct ldx_kind {
    const char *name;
    const ldx_vector_search *vector; /* each is NULL if it does not answer such searches */
    const ldx_scalar_search *scalar;
    const ldx_text_search *text;
    const char *only_dialect; /* NULL if its files can be written in any */
    size_t stock_dimensions;  /* the most that stock readers take; 0 for any */
    bool takes_bits;          /* under hamming */
    bool mixes_options; /* they only arrange its files, so an index's segments may differ in them */

    /* Checks the column's type and `spec->options`, refuses unknown names, and sets in `complete`
     * every option that decides the bytes. One that depends on the row count may stay "auto". */
    ldx_status (*configure)(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete);
    /* For a new index: tries the configured spec's codes on a small sample. If they lose too much,
     * sets in `given`, the options that the user gave, those of a finer form, unless `given` names
     * a form. Optional. */
    ldx_status (*fit_codes)(ldx_context *ctx, const ldx_index_spec *spec, ldx_source *sample,
                            ldx_options *given);
    /* For one segment of `rows` rows. Cheap, and never falls as rows rise. */
    ldx_status (*estimate)(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                           ldx_estimate *estimate);
    /* Makes the model for `rows` rows in all, which segments then share. The sample's ids are table
     * positions. The model stays empty if the sample has no row. Optional. */
    ldx_status (*train)(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                        ldx_source *sample, ldx_buffer *model);
    /* As `train`, but gives the model of `present`, so that new segments can be joined with it. The
     * samples are small. The model stays empty if it does not suit the spec, or fits the new rows
     * much worse than those of `present`. Optional. */
    ldx_status (*reuse_model)(ldx_context *ctx, const ldx_index_spec *spec, ldx_index *present,
                              ldx_source *present_sample, ldx_source *new_sample,
                              ldx_buffer *model);
    /* Whether the rows that came after the training fill the model's parts so unevenly that
     * searches are slow. The segments are those of one index. Optional. */
    bool (*is_crowded)(ldx_index *const *segments, size_t count);
    /* The bytes depend on neither the thread count nor the memory budget. With an empty `model`, a
     * kind that needs one trains it from `source`. */
    ldx_status (*build)(ldx_context *ctx, const ldx_index_spec *spec, ldx_bytes model,
                        ldx_source *source, ldx_new_index *output);
    /* Joins segments of one model_hash without reading the table: each id goes through its own map
     * to a position, and through `output->ids` to its new id. Optional. */
    ldx_status (*merge)(ldx_context *ctx, const ldx_index_spec *spec,
                        const ldx_mapped_index *inputs, size_t count, ldx_new_index *output);
    /* As `build`, starting from `base`: an older segment with the same options, whose id map places
     * some of the rows of `source`. Scans all of `source` at least once. Optional. */
    ldx_status (*rebuild)(ldx_context *ctx, const ldx_index_spec *spec,
                          const ldx_mapped_index *base, ldx_source *source, ldx_new_index *output);

    /* What `stored` points at, and the session, outlive the index; the struct itself need not.
     * LDX_UNSUPPORTED for a form that lakedex cannot read. */
    ldx_status (*open)(ldx_context *ctx, const ldx_kind *kind, const ldx_stored_index *stored,
                       ldx_index **index);
    void (*close)(ldx_index *index);
    /* Reads all of the segment and checks its structure. Adds to `held` the position of each row
     * that it has an entry for; a row held twice is an error. */
    ldx_status (*verify)(ldx_context *ctx, const ldx_mapped_index *segment, ldx_rowset *held);
    /* Sets members of `segment`, its object in the report of `info`. Optional. */
    ldx_status (*describe)(ldx_context *ctx, ldx_index *index, json_t *segment);
    /* Reads into the cache what searches of these segments would, as far as it fits. Optional. */
    ldx_status (*warm)(ldx_context *ctx, const ldx_mapped_index *segments, size_t count);
};

/* A kind's `open` and `close`, with what all open segments have. The second accepts NULL. */
LDX_MUST_USE ldx_status ldx_index_open(ldx_context *ctx, const ldx_kind *kind,
                                       const ldx_stored_index *stored, ldx_index **index);
void ldx_index_close(ldx_index *index);

/* The recall that a segment's codes allow for k rows; 0 if that is not known. */
double ldx_index_code_recall(const ldx_index *index, uint64_t k);
/* Whether codes that allow `code_recall` can reach `recall` without rescoring. */
bool ldx_codes_suffice(double code_recall, double recall);
/* The share of the rows that its codes put first which a search of the segment must find. */
double ldx_recall_to_search_for(double recall, const ldx_index *index, uint64_t k);

/* Fails unless the column can hold vectors. */
LDX_MUST_USE ldx_status ldx_check_holds_vectors(ldx_context *ctx, const ldx_field *column);
/* Fails unless the metric applies to the column's vectors. */
LDX_MUST_USE ldx_status ldx_check_metric(ldx_context *ctx, const ldx_field *column,
                                         ldx_metric metric);
/* For a vector type's `configure`. */
LDX_MUST_USE ldx_status ldx_check_vector_column(ldx_context *ctx, const ldx_index_spec *spec,
                                                size_t most_dimensions);

static inline bool ldx_kind_is_vector(const ldx_kind *kind) { return kind->vector != NULL; }

typedef enum ldx_search_sort {
    LDX_VECTOR_SEARCH,
    LDX_SCALAR_SEARCH,
    LDX_TEXT_SEARCH
} ldx_search_sort;

static inline ldx_search_sort ldx_kind_sort(const ldx_kind *kind) {
    return kind->vector ? LDX_VECTOR_SEARCH : kind->text ? LDX_TEXT_SEARCH : LDX_SCALAR_SEARCH;
}

#endif
