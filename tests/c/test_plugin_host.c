/* What the host's ipc_encode refuses. */
#include "index/plugin/host.h"
#include "support/testing.h"

static void end_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void end_array(struct ArrowArray *array) { array->release = NULL; }

/* One row of one int32. Its members point at each other. */
typedef struct batch {
    struct ArrowSchema row, field, *fields[1];
    struct ArrowArray rows, column, *columns[1];
    const void *buffers[2];
} batch;

static void batch_init(batch *self) {
    static const int32_t value = 7;
    *self = (batch){
        .row = {.format = "+s", .n_children = 1, .children = self->fields, .release = end_schema},
        .field = {.format = "i", .name = "n", .release = end_schema},
        .fields = {&self->field},
        .rows = {.length = 1,
                 .n_buffers = 1,
                 .n_children = 1,
                 .buffers = self->buffers,
                 .children = self->columns,
                 .release = end_array},
        .column = {.length = 1, .n_buffers = 2, .buffers = self->buffers, .release = end_array},
        .columns = {&self->column},
        .buffers = {NULL, &value}};
}

static ldx_abi_status encode(const struct ArrowSchema *schema, const struct ArrowArray *rows) {
    ldx_abi_host host = ldx_plugin_host(NULL);
    ldx_abi_bytes ipc = {0};
    ldx_abi_error error = {LDX_ABI_INIT(ldx_abi_error)};
    ldx_abi_status status = host.ipc_encode(host.self, schema, rows, &ipc, &error);
    ldx_status_from_plugin(&(ldx_context){0}, status, &error);
    if (status == LDX_ABI_OK)
        ipc.free(ipc.owner);
    return status;
}

static void what_was_released_is_not_read(void **state) {
    (void)state;
    batch given;
    for (int part = 0; part < 4; part++) {
        batch_init(&given);
        assert_int_equal(encode(&given.row, &given.rows), LDX_ABI_OK);
        if (part < 2)
            end_schema(part == 0 ? &given.row : &given.field);
        else
            end_array(part == 2 ? &given.rows : &given.column);
        assert_int_equal(encode(&given.row, &given.rows), LDX_ABI_INVALID);
    }
}

static void the_types_that_the_manual_lists_are_refused(void **state) {
    (void)state;
    static const char *const formats[] = {"vu", "vz",  "+vl", "+us:0",
                                          "+r", "tiM", "tdm", "d:9,2,256"};
    batch given;
    batch_init(&given);
    for (size_t i = 0; i < LDX_COUNT_OF(formats); i++) {
        given.field.format = formats[i];
        assert_int_equal(encode(&given.row, &given.rows), LDX_ABI_UNSUPPORTED);
    }
    batch_init(&given);
    given.field.dictionary = &(struct ArrowSchema){.format = "u", .release = end_schema};
    assert_int_equal(encode(&given.row, &given.rows), LDX_ABI_UNSUPPORTED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_released_is_not_read),
        cmocka_unit_test(the_types_that_the_manual_lists_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
