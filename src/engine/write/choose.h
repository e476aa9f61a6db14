/* What a build makes, where its flags leave that open. */
#ifndef LDX_ENGINE_WRITE_CHOOSE_H
#define LDX_ENGINE_WRITE_CHOOSE_H

#include "engine/indexes.h"
#include "engine/write/recipe.h"

/* From a build's options. A flag wins over the column's present index, which wins over a table
 * option, which wins over the default. Without "replace", a flag that contradicts the present index
 * is an error. */
LDX_MUST_USE ldx_status ldx_recipe_choose(ldx_context *ctx, ldx_view *view, size_t column,
                                          const ldx_options *options, ldx_recipe *recipe);
/* For the upkeep of an index, which moves to the sidecar if it harms others where it is. */
LDX_MUST_USE ldx_status ldx_recipe_keep_up(ldx_context *ctx, ldx_view *view,
                                           const ldx_table_index *present, ldx_recipe *recipe);
/* For more segments like those of `present`, in its catalog. */
LDX_MUST_USE ldx_status ldx_recipe_continue(ldx_context *ctx, ldx_view *view,
                                            const ldx_table_index *present, ldx_recipe *recipe);

#endif
