/* The target for what an S3 store reads: replies, credentials and profile files. A player of the
 * input takes libcurl's place, so nothing opens a connection. */
#include "fuzz.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "store/backend.h"
#include "store/http/connections.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define FOLDER "s3://bucket/t"
#define FILE_PATH FOLDER "/file"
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
        return CURLE_GOT_NOTHING;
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
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static ldx_status check_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    (void)ctx, (void)payload;
    if (!*entry->name || strchr(entry->name, '/') || strcmp(entry->name, "..") == 0)
        fuzz_finding("a listed name leads out of its folder", entry->name);
    return LDX_OK;
}

static ldx_status list(ldx_context *ctx, ldx_store *store) {
    return ldx_store_list(ctx, store, FOLDER, check_entry, NULL);
}

static ldx_status stat_file(ldx_context *ctx, ldx_store *store) {
    return ldx_store_stat(ctx, store, FILE_PATH, &(ldx_entry){0});
}

static ldx_status read_file(ldx_context *ctx, ldx_store *store) {
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, store, FILE_PATH, &reader));
    uint8_t start[8];
    ldx_status status =
        ldx_reader_read(ctx, reader, 0, LDX_MIN(sizeof start, ldx_reader_size(reader)), start);
    ldx_reader_close(reader);
    return status;
}

static const ldx_bytes content = {(const uint8_t *)"x", 1};

static ldx_status publish(ldx_context *ctx, ldx_store *store) {
    return ldx_store_put_if_absent(ctx, store, FILE_PATH, content);
}

/* Only the second part, which spares signing a whole first one. */
static ldx_status upload_in_parts(ldx_context *ctx, ldx_store *store) {
    ldx_upload *upload;
    LDX_TRY(store->backend->open_upload(ctx, store, FILE_PATH, &upload));
    ldx_status status = store->backend->write(ctx, upload, store->piece_bytes, content);
    if (status == LDX_OK)
        status = store->backend->finish_upload(ctx, upload);
    store->backend->close_upload(upload);
    return status;
}

typedef struct scenario {
    const char *credentials;
    ldx_status (*use)(ldx_context *ctx, ldx_store *store);
} scenario;

static ldx_status open_and_use(ldx_context *ctx, const scenario *chosen) {
    ldx_store *store;
    char *path;
    LDX_TRY(ldx_object_store_open(ctx, FOLDER, NULL, &store, &path));
    ldx_status status = chosen->use(ctx, store);
    ldx_store_close(store);
    ldx_free(path);
    return status;
}

static void set_environment(void) {
    if (getenv("FUZZ_S3_IS_SET"))
        return;
    clearenv();
    setenv("FUZZ_S3_IS_SET", "", true);
    setenv("NO_GCE_CHECK", "true", true);
    setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential", true);
    setenv("AWS_CONFIG_FILE", FUZZ_FILE, true);
    setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", NOWHERE, true);
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", NOWHERE, true);
}

/* The first byte picks a scenario. The profile file follows, up to a form feed, then the replies.
 */
ldx_status fuzz_s3(ldx_context *ctx, ldx_bytes input) {
    static const scenario scenarios[] = {
        {"keys", list},          {"keys", stat_file},       {"keys", read_file},
        {"keys", publish},       {"keys", upload_in_parts}, {"instance", stat_file},
        {"container", stat_file}};
    if (input.size == 0)
        return LDX_BAD_DATA;
    const scenario *chosen = &scenarios[input.data[0] % LDX_COUNT_OF(scenarios)];
    player.replies = (ldx_bytes){input.data + 1, input.size - 1};
    fuzz_store_mount_file(take_until(&player.replies, '\f'));
    set_environment();
    ldx_options *options = ldx_options_new();
    ldx_options_add(options, "threads", "1");
    ldx_options_add(options, "storage.attempts", "1");
    ldx_options_add(options, "storage.endpoint", NOWHERE);
    ldx_options_add(options, "storage.credentials", chosen->credentials);
    ldx_runtime *runtime;
    ldx_status status = ldx_runtime_open(ctx, options, &runtime);
    ctx->runtime = runtime;
    if (status == LDX_OK) {
        /* Replies are played in order, so requests must go one at a time. */
        ldx_pool_free(runtime->waiting_pool);
        runtime->waiting_pool = NULL;
        status = open_and_use(ctx, chosen);
    }
    ctx->runtime = NULL;
    ldx_runtime_close(runtime);
    ldx_options_free(options);
    return status;
}
