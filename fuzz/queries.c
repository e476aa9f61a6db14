/* The target for the command's query files. The command exits at its first error and frees nothing,
 * so this file takes the place of its console: failure jumps back, and blocks are freed together.
 */
#include "fuzz.h"

#include "input/vectors.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

static jmp_buf failed;
static ldx_context *current;
static void **blocks;
static size_t block_count, block_room;

void fail(int exit_status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current->error.message, sizeof current->error.message, format, arguments);
    va_end(arguments);
    longjmp(failed, exit_status);
}

void warn(const char *format, ...) { (void)format; }
void check(ldx_status status, const ldx_error *error) { (void)status, (void)error; }
void console_clear_progress(void) {}
void console_poll(void) {}

void console_hold_stream(struct ArrowArrayStream *stream) { (void)stream; }
void read_table(vectors *queries, const ldx_options *session_options) {
    (void)session_options;
    vectors_fail(queries, "tables have targets of their own");
}

void *allocated(void *pointer) {
    if (block_count == block_room) {
        block_room = 2 * block_room + 16;
        blocks = reallocarray(blocks, block_room, sizeof *blocks);
    }
    return blocks[block_count++] = pointer;
}

void *grown(void *items, size_t *capacity, size_t count, size_t item_size) {
    if (items && count <= *capacity)
        return items;
    size_t held = *capacity;
    *capacity += count;
    void *moved = allocated(calloc(*capacity, item_size));
    return items ? memcpy(moved, items, held * item_size) : moved;
}

static void *allocate(size_t size) { return allocated(malloc(size)); }

/* The readers are compiled to call this in place of free. */
void fuzz_free_later(void *block);
void fuzz_free_later(void *block) { (void)block; }

static void read_list(vectors *queries, const input_file *file) {
    vectors_add_list(queries, file_text(file));
}

/* The first byte picks the reader. */
static ldx_status read_queries(ldx_bytes input) {
    static void (*const readers[])(vectors *, const input_file *) = {
        read_npy, read_fvecs, read_json, read_csv, read_list};
    input_file file = {"queries", allocated(calloc(input.size, 1)), input.size - 1};
    memcpy(file.bytes, input.data + 1, file.size);
    size_t reader = input.data[0] % LDX_COUNT_OF(readers);
    if (readers[reader] == read_npy && strncmp(file.bytes, "\x93NUMPY", 6) != 0)
        return LDX_BAD_DATA;
    if (setjmp(failed))
        return LDX_BAD_DATA;
    readers[reader](&(vectors){.source = file.name, .column = "embedding"}, &file);
    return LDX_OK;
}

ldx_status fuzz_queries(ldx_context *ctx, ldx_bytes input) {
    current = ctx;
    json_set_alloc_funcs(allocate, fuzz_free_later);
    ldx_status status = input.size < 2 ? LDX_BAD_DATA : read_queries(input);
    json_set_alloc_funcs(malloc, free);
    while (block_count > 0)
        free(blocks[--block_count]);
    return status;
}
