/* The log that Spark's streaming sink keeps of the files of its finished batches. A batch that
 * failed leaves its files behind and is written again, so only the log tells which files count. */
#ifndef LDX_TABLE_FOLDER_SPARK_LOG_H
#define LDX_TABLE_FOLDER_SPARK_LOG_H

#include "base/arena.h"
#include "store/store.h"

#define LDX_SPARK_LOG_FOLDER "_spark_metadata"

/* Starts zeroed. */
typedef struct ldx_spark_log {
    ldx_arena arena;
    ldx_buffer names; /* of const char *, sorted */
} ldx_spark_log;

/* `folder` is the sink's. The caller releases `log`, also after a failure. */
LDX_MUST_USE ldx_status ldx_spark_log_read(ldx_context *ctx, ldx_store *store, const char *folder,
                                           ldx_spark_log *log);
/* `name` is a file's, without its folders. */
bool ldx_spark_log_has(const ldx_spark_log *log, const char *name);
void ldx_spark_log_release(ldx_spark_log *log);

#endif
