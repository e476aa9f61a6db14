/* The target for what a cloud's store reads: URLs, replies, credentials and files of settings. A
 * player of the input takes libcurl's place, so nothing opens a connection. */
#include "fuzz.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/http/connections.h"
#include "table/rest/rest.h"

#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define NOWHERE "http://127.0.0.1:1"

typedef size_t receive_fn(const char *bytes, size_t one, size_t size, void *payload);

/* Each reply is header lines, an empty line and a body, and ends at a form feed. */
static struct {
    ldx_bytes replies;
    receive_fn *on_header, *on_body;
    void *payload;
} player;

/* Takes bytes up to `last`, and drops that. */
static ldx_bytes take_until(ldx_bytes *rest, char last) {
    const uint8_t *end = memchr(rest->data, last, rest->size);
    ldx_bytes taken = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    size_t passed = taken.size + (end != NULL);
    *rest = (ldx_bytes){rest->data + passed, rest->size - passed};
    return taken;
}

static bool deliver(receive_fn *receive, ldx_bytes bytes) {
    return bytes.size == 0 ||
           receive((const char *)bytes.data, 1, bytes.size, player.payload) == bytes.size;
}

static CURLcode play_reply(void) {
    if (player.replies.size == 0)
        return CURLE_URL_MALFORMAT; /* which is not tried again */
    ldx_bytes reply = take_until(&player.replies, '\f');
    for (ldx_bytes line; (line = take_until(&reply, '\n')).size > 0;)
        if (!deliver(player.on_header, line))
            return CURLE_WRITE_ERROR;
    return deliver(player.on_body, reply) ? CURLE_OK : CURLE_WRITE_ERROR;
}

static CURLcode set_option(CURL *handle, CURLoption option, ...) {
    (void)handle;
    va_list value;
    va_start(value, option);
    if (option == CURLOPT_HEADERFUNCTION)
        player.on_header = va_arg(value, receive_fn *);
    else if (option == CURLOPT_WRITEFUNCTION)
        player.on_body = va_arg(value, receive_fn *);
    else if (option == CURLOPT_WRITEDATA)
        player.payload = va_arg(value, void *);
    va_end(value);
    return CURLE_OK;
}

static CURL *open_handle(void) { return &player; }
static void leave_handle(CURL *handle) { (void)handle; }

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker sets the names. */
__typeof__(ldx_http_libraries_load) __real_ldx_http_libraries_load, __wrap_ldx_http_libraries_load;

ldx_status __wrap_ldx_http_libraries_load(ldx_context *ctx, ldx_http_libraries *libraries) {
    static ldx_http_libraries loaded;
    if (!loaded.curl_easy_init)
        LDX_TRY(__real_ldx_http_libraries_load(ctx, &loaded));
    *libraries = loaded;
    libraries->curl_easy_init = open_handle;
    libraries->curl_easy_setopt = set_option;
    libraries->curl_easy_cleanup = leave_handle;
    return LDX_OK;
}

__typeof__(ldx_connections_perform) __wrap_ldx_connections_perform;

ldx_status __wrap_ldx_connections_perform(ldx_context *ctx, ldx_connections *connections,
                                          CURL *handle, CURLcode *code) {
    (void)ctx, (void)connections, (void)handle;
    *code = play_reply();
    return LDX_OK;
}

/* No input runs a program. */
__typeof__(posix_spawnp) __wrap_posix_spawnp;

/* NOLINTBEGIN(readability-non-const-parameter): the C library sets the types. */
int __wrap_posix_spawnp(pid_t *child, const char *program,
                        const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const words[],
                        char *const variables[]) {
    (void)child, (void)program, (void)actions, (void)attributes, (void)words, (void)variables;
    return ENOENT;
}
/* NOLINTEND(readability-non-const-parameter) */
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static ldx_status check_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    (void)ctx, (void)payload;
    if (!*entry->name || strchr(entry->name, '/') || strcmp(entry->name, "..") == 0)
        fuzz_finding("a listed name leads out of its folder", entry->name);
    return LDX_OK;
}

static ldx_status list(ldx_context *ctx, ldx_store *store, const char *path) {
    return ldx_store_list(ctx, store, path, check_entry, NULL);
}

static ldx_status stat_file(ldx_context *ctx, ldx_store *store, const char *path) {
    return ldx_store_stat(ctx, store, path, &(ldx_entry){0});
}

static ldx_status read_file(ldx_context *ctx, ldx_store *store, const char *path) {
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, store, path, &reader));
    uint8_t start[8];
    ldx_status status =
        ldx_reader_read(ctx, reader, 0, LDX_MIN(sizeof start, ldx_reader_size(reader)), start);
    ldx_reader_close(reader);
    return status;
}

static const ldx_bytes content = {(const uint8_t *)"x", 1};

static ldx_status publish(ldx_context *ctx, ldx_store *store, const char *path) {
    return ldx_store_put_if_absent(ctx, store, path, content);
}

/* Only the second part, which spares signing a whole first one. */
static ldx_status upload_in_parts(ldx_context *ctx, ldx_store *store, const char *path) {
    ldx_upload *upload;
    LDX_TRY(store->backend->open_upload(ctx, store, path, &upload));
    ldx_status status = store->backend->write(ctx, upload, store->piece_bytes, content);
    if (status == LDX_OK)
        status = store->backend->finish_upload(ctx, upload);
    store->backend->close_upload(upload);
    return status;
}

typedef ldx_status use_fn(ldx_context *ctx, ldx_store *store, const char *path);

/* With a catalog, `uri` is a table's name. */
static ldx_status open_and_use(ldx_context *ctx, const ldx_options *options, const char *uri,
                               use_fn *use) {
    ldx_rest_catalog *catalog;
    ldx_rest_table *table = NULL;
    ldx_store *store = NULL;
    char *path = NULL;
    LDX_TRY(ldx_rest_catalog_open(ctx, options, &catalog));
    ldx_status status = catalog ? ldx_rest_table_open(ctx, catalog, uri, &table)
                                : ldx_object_store_open(ctx, uri, NULL, &store, &path);
    if (status == LDX_OK && table)
        status = ldx_rest_table_open_store(ctx, table, &store, &path);
    ldx_rest_table_close(table);
    if (status == LDX_OK && ldx_store_is_remote(store))
        status = use(ctx, store, path);
    ldx_store_close(store);
    ldx_free(path);
    ldx_rest_catalog_close(catalog);
    return status;
}

static void set_environment(void) {
    if (getenv("FUZZ_CLOUDS_IS_SET"))
        return;
    clearenv();
    setenv("FUZZ_CLOUDS_IS_SET", "", true);
    setenv("NO_GCE_CHECK", "true", true);
    setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential", true);
    setenv("AZURE_AUTHORITY_HOST", NOWHERE, true);
    setenv("AWS_CONFIG_FILE", FUZZ_FILE, true);
    setenv("GOOGLE_APPLICATION_CREDENTIALS", FUZZ_FILE, true);
    setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", NOWHERE, true);
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", NOWHERE, true);
}

/* From lines of KEY=VALUE. The session's own limits come last, so they hold. */
static ldx_options *options_of(char *lines) {
    static const char *const limits[][2] = {{"threads", "1"}, {"storage.attempts", "1"}};
    ldx_options *options = ldx_options_new();
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        const char *key = strsep(&line, "=");
        if (line && (ldx_starts_with(key, "storage.") || ldx_starts_with(key, LDX_CATALOG_KEY)))
            ldx_options_add(options, key, line);
    }
    for (size_t at = 0; at < LDX_COUNT_OF(limits); at++)
        ldx_options_add(options, limits[at][0], limits[at][1]);
    return options;
}

/* The first byte picks what is done. A URL or name and the session's options follow, one on each
 * line, and then the file of settings and the replies, with a form feed before each. */
ldx_status fuzz_clouds(ldx_context *ctx, ldx_bytes input) {
    static use_fn *const uses[] = {list, stat_file, read_file, publish, upload_in_parts};
    if (input.size == 0)
        return LDX_BAD_DATA;
    player.replies = (ldx_bytes){input.data + 1, input.size - 1};
    ldx_bytes head = take_until(&player.replies, '\f');
    fuzz_store_mount_file(take_until(&player.replies, '\f'));
    set_environment();
    char *text = ldx_format(ctx, "%.*s", (int)head.size, (const char *)head.data), *rest = text;
    const char *uri = strsep(&rest, "\n");
    ldx_options *options = options_of(rest);
    ldx_runtime *runtime = NULL;
    ldx_status status = text ? ldx_runtime_open(ctx, options, &runtime) : LDX_NO_MEMORY;
    ctx->runtime = runtime;
    if (status == LDX_OK) {
        /* Replies are played in order, so requests must go one at a time. */
        ldx_pool_free(runtime->waiting_pool);
        runtime->waiting_pool = NULL;
        status = open_and_use(ctx, options, uri, uses[input.data[0] % LDX_COUNT_OF(uses)]);
    }
    ctx->runtime = NULL;
    ldx_runtime_close(runtime);
    ldx_options_free(options);
    ldx_free(text);
    return status;
}
