/* One schema for files that were written apart. */
#ifndef LDX_TABLE_FOLDER_UNIFY_H
#define LDX_TABLE_FOLDER_UNIFY_H

#include "format/type.h"

/* The child of a struct with this name, or its count of children. `guess` is tried first. */
size_t ldx_folder_find_field(const ldx_type *parent, const char *name, size_t guess);

/* Widens the struct `row`, which lives in `arena`, to hold the rows of a file too. Fields are
 * matched by name. A column for which there is no common type becomes LDX_TYPE_UNSUPPORTED, with a
 * text that names the file, and leaves the other columns usable. */
LDX_MUST_USE ldx_status ldx_folder_unify(ldx_context *ctx, ldx_arena *arena, ldx_type *row,
                                         const ldx_type *file_row, const char *file_name);

/* A writer that has no value for a field guesses at its type: pandas says double. Such a type
 * counts only where no file has a value. The first call collects them in the struct `guesses`, and
 * the second gives them to the fields of `row` that have the null type. */
LDX_MUST_USE ldx_status ldx_folder_note_guesses(ldx_context *ctx, ldx_arena *arena,
                                                ldx_type *guesses, const ldx_type *file_row);
LDX_MUST_USE ldx_status ldx_folder_apply_guesses(ldx_context *ctx, ldx_arena *arena, ldx_type *row,
                                                 const ldx_type *guesses);

#endif
