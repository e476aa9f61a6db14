/* The lifecycle of text segments. They need no model, and any two of one analyser can be merged. */
#include "index/text/text.h"

#include "index/text/build.h"
#include "index/text/find.h"
#include "index/text/walk.h"

ldx_status ldx_check_text_column(ldx_context *ctx, const ldx_field *column) {
    char type[LDX_TYPE_TEXT_SIZE];
    if (column->type.id == LDX_TYPE_STRING)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "column '%s' is of type %s, but keywords need one of text",
                    column->name, ldx_type_text(&column->type, type));
}

const ldx_analysis *ldx_text_analysis_of(const ldx_index *index) {
    return &((const ldx_text_segment *)index)->analysis;
}

static ldx_status configure(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete) {
    ldx_analysis analysis;
    LDX_TRY(ldx_check_text_column(ctx, spec->column));
    LDX_TRY(ldx_options_check(ctx, spec->options, ldx_analysis_options));
    LDX_TRY(ldx_analysis_read(ctx, spec->options, &analysis));
    return ldx_analysis_write(ctx, &analysis, complete);
}

static ldx_status estimate(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                           ldx_estimate *estimate) {
    enum { LIKELY_ROW_BYTES = 160 };
    (void)ctx, (void)spec;
    *estimate = (ldx_estimate){.file_bytes = rows * LIKELY_ROW_BYTES,
                               .least_memory = ldx_text_least_memory(rows)};
    return LDX_OK;
}

/* From `source`, or from `inputs` if that is NULL. */
static ldx_status write_segment(ldx_context *ctx, const ldx_index_spec *spec, ldx_source *source,
                                const ldx_mapped_index *inputs, size_t count,
                                ldx_new_index *output) {
    ldx_text_build build = {.ids = output->ids, .memory = ldx_working_budget(ctx)};
    LDX_TRY(ldx_analysis_read(ctx, spec->options, &build.analysis));
    if (count > 0 && !ldx_analysis_equal(&build.analysis, ldx_text_analysis_of(inputs->index)))
        return ldx_fail(ctx, LDX_BAD_DATA, "a segment's analyser is not that of its record");
    LDX_TRY(ldx_file_set_create(ctx, output->files, LDX_TEXT_FILE_NAME, &build.output.writer));
    ldx_status status = source ? ldx_text_build_from_rows(ctx, &build, source)
                               : ldx_text_build_from_segments(ctx, &build, inputs, count);
    if (status == LDX_OK)
        status = ldx_file_set_finish(ctx, output->files, build.output.writer,
                                     (ldx_file){.name = LDX_TEXT_FILE_NAME});
    ldx_writer_close(build.output.writer);
    return status;
}

static ldx_status build(ldx_context *ctx, const ldx_index_spec *spec, ldx_bytes model,
                        ldx_source *source, ldx_new_index *output) {
    (void)model;
    return write_segment(ctx, spec, source, NULL, 0, output);
}

static ldx_status merge(ldx_context *ctx, const ldx_index_spec *spec,
                        const ldx_mapped_index *inputs, size_t count, ldx_new_index *output) {
    return write_segment(ctx, spec, NULL, inputs, count, output);
}

static ldx_status describe(ldx_context *ctx, ldx_index *index, json_t *segment) {
    return ldx_json_set(ctx, segment, "terms",
                        json_integer((json_int_t)((ldx_text_segment *)index)->footer.terms));
}

static ldx_status read_lengths(ldx_context *ctx, ldx_index *index, ldx_range ids,
                               uint32_t *lengths) {
    LDX_TRY(ldx_text_read_lengths(ctx, (ldx_text_segment *)index, ids, lengths));
    for (size_t at = 0; at < ids.count; at++)
        lengths[at] -= lengths[at] > 0;
    return LDX_OK;
}

static const ldx_text_search text_search = {.read_lengths = read_lengths, .find = ldx_text_find};

const ldx_kind ldx_text_kind = {.name = "text",
                                .text = &text_search,
                                .configure = configure,
                                .estimate = estimate,
                                .build = build,
                                .merge = merge,
                                .open = ldx_text_segment_open,
                                .close = ldx_text_segment_close,
                                .verify = ldx_text_verify,
                                .describe = describe};

ldx_status ldx_text_build_temporary(ldx_context *ctx, const ldx_analysis *analysis,
                                    const ldx_id_map *ids, ldx_source *source, size_t memory,
                                    ldx_index **index, size_t *bytes) {
    enum { MOST_KEPT = 16 << 20 };
    ldx_spool spool = {.most_kept = LDX_MIN(ldx_cache_budget(ctx) / 32, MOST_KEPT)};
    ldx_text_build made = {
        .analysis = *analysis, .ids = ids, .memory = memory, .output.spool = &spool};
    ldx_status status = ldx_text_build_from_rows(ctx, &made, source);
    *bytes = spool.kept.capacity;
    if (status == LDX_OK)
        return ldx_text_segment_open_spool(ctx, &ldx_text_kind, &spool, index);
    ldx_spool_release(&spool);
    return status;
}
