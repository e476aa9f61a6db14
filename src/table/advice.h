/* What lakedex knows of a segment that a table format's own manifest has no field for:
 *
 *     {"version": 1, "segment": its id, "metric", "options", "details_version",
 *      "checksums": {file name: hash}, "block_sums": 1 if the larger files have them,
 *      "notes": the engine's}
 *
 * and one member of the record's coverage, `kept`, which the catalog names. It rides in the
 * manifest where that has room for text, and else lies in a file. It is advice, so one that is
 * missing, damaged or newer is passed over. */
#ifndef LDX_TABLE_ADVICE_H
#define LDX_TABLE_ADVICE_H

#include "table/catalog.h"

/* Holds <segment id>.json, and on Paimon <segment id>.<file>.sums. */
#define LDX_ADVICE_FOLDER LDX_OWN_FOLDER "/notes"

LDX_MUST_USE ldx_status ldx_advice_write(ldx_context *ctx, const ldx_segment_record *record,
                                         const char *kept, ldx_buffer *text);
/* Completes a record that has its id, files and coverage. Stock tools may copy the advice to a
 * segment that they derive; the checksums and notes, which are of the first segment's bytes, are
 * then left out. */
LDX_MUST_USE ldx_status ldx_advice_read(ldx_context *ctx, ldx_bytes text, const char *kept,
                                        ldx_segment_record *record);

/* The files of advice that a catalog read as it opened, as objects of text by segment id. They
 * never change once their segment is committed. Starts zeroed. */
typedef struct ldx_advice_files {
    json_t *own;
    const json_t *previous; /* the `own` of another version's catalog, while this one opens */
} ldx_advice_files;

/* The same as above, through a file. `files` may be NULL. */
LDX_MUST_USE ldx_status ldx_advice_store(ldx_context *ctx, const ldx_catalog *catalog,
                                         const ldx_segment_record *record, const char *kept);
LDX_MUST_USE ldx_status ldx_advice_load(ldx_context *ctx, const ldx_catalog *catalog,
                                        ldx_advice_files *files, const char *kept,
                                        ldx_segment_record *record);

/* Sets the record's metric if `name` is that of one. */
void ldx_advice_take_metric(ldx_context *ctx, const char *name, ldx_segment_record *record);
/* For a record whose rows or ids are no longer those that its notes hold the hash of. */
void ldx_advice_forget_values(ldx_segment_record *record);

#endif
