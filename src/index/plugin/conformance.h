/* `lakedex plugin check`: drives an index type over made-up rows and compares it with a scan. */
#ifndef LDX_INDEX_PLUGIN_CONFORMANCE_H
#define LDX_INDEX_PLUGIN_CONFORMANCE_H

#include "index/plugin/interim.h"

/* Appends {"type", "name", "ok", "message"} to `checks` for each trial; a failed one does not fail
 * the call. Nothing else may use the runtime meanwhile, since its blocks are counted. */
LDX_MUST_USE ldx_status ldx_conformance_run(ldx_context *ctx, const ldx_kind *kind,
                                            const ldx_options *options, json_t *checks);

/* The rest is shared by the trials. Their table has this many rows, read in several batches. */
enum { LDX_TRIAL_ROWS = 1500, LDX_TRIAL_DIMENSION = 16 };

typedef struct ldx_trial_table {
    const char *sample_format; /* makes a value's text from a number below 100; NULL for vectors */
    ldx_field column;
    ldx_options options;
    ldx_index_spec spec;
    ldx_array values;
    ldx_buffer vectors;
} ldx_trial_table;

/* A segment over some rows of the table. Starts zeroed but for the inputs. */
typedef struct ldx_trial_segment {
    ldx_source source;
    const ldx_trial_table *table;
    ldx_range rows;
    bool has_deletions;
    bool cancels; /* the call is cancelled once the rows have been read */

    ldx_id_map ids;
    ldx_interim_segment stored;
} ldx_trial_segment;

LDX_MUST_USE ldx_status ldx_trial_segment_init(ldx_context *ctx, ldx_trial_segment *segment);
/* Initialises, builds and opens. */
LDX_MUST_USE ldx_status ldx_trial_segment_build(ldx_context *ctx, ldx_trial_segment *segment,
                                                ldx_bytes model);
bool ldx_trial_segment_holds(const ldx_trial_segment *segment, uint64_t row);
/* Runs `verify` and `describe`, and compares the rows that the index says it holds. */
LDX_MUST_USE ldx_status ldx_trial_segment_inspect(ldx_context *ctx, ldx_trial_segment *segment);

/* A trial fills what it needs of three segments, which are released for it. */
typedef struct ldx_trial {
    const char *name;
    ldx_status (*run)(ldx_context *ctx, const ldx_trial_table *table, ldx_trial_segment *segments);
} ldx_trial;

/* Both end in a trial with no name. */
extern const ldx_trial ldx_scalar_trials[], ldx_vector_trials[];

#endif
