/* The fuzz targets and what they share. README.md says how to run them. */
#ifndef LDX_FUZZ_FUZZ_H
#define LDX_FUZZ_FUZZ_H

#include "store/store.h"

/* LDX_OK if the input was accepted whole, as every seed must be. */
typedef ldx_status fuzz_fn(ldx_context *ctx, ldx_bytes input);

fuzz_fn fuzz_arrow, fuzz_avro, fuzz_clouds, fuzz_compression, fuzz_json, fuzz_lance_file,
    fuzz_parquet;
fuzz_fn fuzz_queries, fuzz_roaring, fuzz_sql, fuzz_substrait;
fuzz_fn fuzz_text_index, fuzz_text_words;
/* These take a folder, packed as fuzz_store_mount describes. */
fuzz_fn fuzz_vector_index, fuzz_scalar_index, fuzz_metadata, fuzz_plan, fuzz_descriptor;

/* Ends the process if there is none of this name. */
fuzz_fn *fuzz_target(const char *name);
/* Reports a broken promise, as a sanitizer would. */
_Noreturn void fuzz_finding(const char *what, const char *detail);

/* ---- The store that every URI leads to. It forgets what is written to it. ---- */

#define FUZZ_ROOT "/table"
#define FUZZ_FILE FUZZ_ROOT "/file"

/* Each file of `packed` is a line "PATH SIZE MODIFIED_NANOS" and then its bytes. The last is the
 * subject, which has the size "-" and runs to the end. Returns the subject, or no data if the
 * packing is broken. `packed` is borrowed until the next mount. */
ldx_bytes fuzz_store_mount(ldx_bytes packed);
/* Mounts `content` alone, as FUZZ_FILE. */
void fuzz_store_mount_file(ldx_bytes content);
/* The same, and opens it. */
LDX_MUST_USE ldx_status fuzz_store_open_file(ldx_context *ctx, ldx_bytes content,
                                             ldx_reader **reader);

#endif
