/* A segment's files against what is recorded of them. */
#ifndef LDX_ENGINE_WRITE_FILE_CHECKS_H
#define LDX_ENGINE_WRITE_FILE_CHECKS_H

#include "store/file_set.h"

/* Fails if a file is missing or not of its recorded size. */
LDX_MUST_USE ldx_status ldx_files_check_sizes(ldx_context *ctx, const ldx_file_set *files);
/* The same, and LDX_BAD_DATA if it differs from a recorded checksum. */
LDX_MUST_USE ldx_status ldx_file_check_content(ldx_context *ctx, const ldx_file_set *files,
                                               const ldx_file *file);

#endif
