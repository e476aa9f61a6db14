/* Checks that several index types share. */
#include "index/kind.h"

ldx_status ldx_check_vector_column(ldx_context *ctx, const ldx_index_spec *spec,
                                   size_t most_dimensions) {
    char type[LDX_TYPE_TEXT_SIZE];
    if (!ldx_type_is_vector(&spec->column->type))
        return ldx_fail(ctx, LDX_INVALID, "%s needs a list of floats, but '%s' is %s",
                        spec->kind->name, spec->column->name,
                        ldx_type_text(&spec->column->type, type));
    if (spec->dimension == 0 || spec->dimension > most_dimensions)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s takes 1 to %zu dimensions, but '%s' has %zu",
                        spec->kind->name, most_dimensions, spec->column->name, spec->dimension);
    return LDX_OK;
}
