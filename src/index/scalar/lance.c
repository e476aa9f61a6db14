/* Opening and creating the files of Lance's scalar indexes. */
#include "index/scalar/lance.h"

#include "base/text.h"

#include <string.h>

ldx_status ldx_lance_scalar_configure(ldx_context *ctx, const ldx_index_spec *spec,
                                      ldx_options *complete) {
    static const char *const no_options[] = {NULL};
    (void)complete;
    const char *native_name = ldx_key_type(spec->column)->native_name;
    if (native_name && ldx_starts_with(native_name, "dict:"))
        return ldx_fail(ctx, LDX_INVALID,
                        "column '%s' is a dictionary, and Lance's readers fail on a %s index of "
                        "that; leave out --native",
                        spec->column->name, spec->kind->name);
    return ldx_options_check(ctx, spec->options, no_options);
}

ldx_status ldx_lance_layout_open(ldx_context *ctx, const ldx_file_set *files,
                                 const ldx_lance_layout *layout, ldx_lance_file **file) {
    const ldx_file *entry = ldx_file_set_find(files, layout->name);
    if (!entry)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the index has no %s; lakedex cannot read one that is kept in parts",
                        layout->name);
    ldx_reader *reader;
    LDX_TRY(ldx_file_set_open(ctx, files, entry, &reader));
    LDX_TRY(ldx_lance_file_open(ctx, reader, file));
    for (size_t at = 0; at < layout->field_count; at++) {
        const ldx_field *wanted = &layout->fields[at];
        char type[LDX_TYPE_TEXT_SIZE];
        if (at == (*file)->field_count || strcmp((*file)->fields[at].name, wanted->name) != 0 ||
            !ldx_type_equal(&(*file)->fields[at].type, &wanted->type))
            return ldx_fail(ctx, LDX_UNSUPPORTED, "%s: its field %zu is not '%s' of type %s",
                            entry->path, at, wanted->name, ldx_type_text(&wanted->type, type));
    }
    return LDX_OK;
}

ldx_status ldx_lance_output_init(ldx_context *ctx, ldx_lance_output *output, ldx_file_set *files) {
    const ldx_lance_layout *layout = &output->layout;
    LDX_TRY(ldx_file_set_create(ctx, files, layout->name, &output->bytes));
    return ldx_lance_writer_open(ctx, output->bytes, layout->fields, layout->field_count,
                                 &output->writer);
}

ldx_status ldx_lance_output_finish(ldx_context *ctx, ldx_lance_output *output, const char *key,
                                   const char *value, ldx_file_set *files) {
    LDX_TRY(ldx_lance_writer_set_metadata(ctx, output->writer, key, value));
    LDX_TRY(ldx_lance_writer_finish(ctx, output->writer));
    return ldx_file_set_finish(ctx, files, output->bytes, (ldx_file){.name = output->layout.name});
}

void ldx_lance_output_release(ldx_lance_output *output) {
    ldx_lance_writer_close(output->writer);
    ldx_writer_close(output->bytes);
}
