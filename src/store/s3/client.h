/* The inside of an S3 store: signed requests, tried again while that may help. Paths are whole,
 * as in "s3://bucket/key". */
#ifndef LDX_STORE_S3_CLIENT_H
#define LDX_STORE_S3_CLIENT_H

#include "store/backend.h"
#include "store/http/url.h"
#include "store/s3/credentials.h"

#include <stdatomic.h>

#define LDX_S3_SCHEME "s3://"

enum {
    LDX_S3_PART_BYTES = 8 << 20,
    LDX_S3_TAG_SIZE = 128,
    LDX_S3_KEY_SIZE = 1025,
    LDX_S3_UPLOAD_ID_SIZE = 2048
};

typedef struct ldx_s3_known_survey {
    uint64_t paths; /* a hash of them */
    ldx_access access;
} ldx_s3_known_survey;

typedef struct ldx_s3_store {
    ldx_store base;
    ldx_s3_settings settings;
    ldx_http http;
    ldx_s3_credentials credentials;
    atomic_bool obeys_conditions;  /* it has been seen to refuse to overwrite */
    atomic_uint_fast64_t key_read; /* a hash of the first encryption key that a read has named */
    atomic_bool has_read_several_keys;
    pthread_mutex_t survey_lock;
    ldx_s3_known_survey surveys[2]; /* the last of all files, and the last of a sample */
} ldx_s3_store;

typedef struct ldx_s3_request {
    const char *path;
    bool is_for_bucket;     /* the path's key is only for errors */
    ldx_s3_message message; /* without its host and path */
    uint8_t *into;          /* as in ldx_http_request */
    size_t into_size;
    const char *result; /* an element without which the reply is no success; or NULL */
    bool starts_object; /* it says how the new object is to be encrypted */
    bool is_commit;     /* it waits out throttling, although it cannot be cancelled */
} ldx_s3_request;

/* What follows the bucket and its slash. */
const char *ldx_s3_key(const char *path);

/* Fails unless the reply is a success. The reply's status is then 0 if none came, and the error is
 * LDX_NOT_FOUND for 404 and LDX_CONFLICT for 412. The caller releases the reply. */
LDX_MUST_USE ldx_status ldx_s3_send(ldx_context *ctx, ldx_s3_store *store,
                                    const ldx_s3_request *request, ldx_http_reply *reply);
/* The same, for a reply that says nothing more. */
LDX_MUST_USE ldx_status ldx_s3_perform(ldx_context *ctx, ldx_s3_store *store,
                                       const ldx_s3_request *request);
ldx_status ldx_s3_fail_malformed(ldx_context *ctx, const char *path, const char *what);
/* Whether a request that is redirected to `host` may take the keys and a body there. */
bool ldx_s3_trusts_host(const ldx_s3_settings *settings, const char *bucket, const char *host);

/* Remembers the encryption key that the reply to a read names. */
void ldx_s3_note_key(ldx_s3_store *store, const ldx_http_reply *reply);
/* For a new file at `path`. */
void ldx_s3_choose_encryption(ldx_s3_store *store, const char *path, ldx_encryption *encryption);
/* Adds three headers, which borrow from `encryption`, to a message that has at most two. */
void ldx_s3_ask_encryption(const ldx_encryption *encryption, ldx_s3_message *message);

/* The backend's functions. */
ldx_status ldx_s3_stat(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry);
ldx_status ldx_s3_list(ldx_context *ctx, ldx_store *store, const char *folder, ldx_entry_fn visit,
                       void *payload);
ldx_status ldx_s3_list_all(ldx_context *ctx, ldx_store *store, const char *folder,
                           ldx_entry_fn visit, void *payload);
ldx_status ldx_s3_open_reader(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_reader **opened);
ldx_status ldx_s3_open_sized_reader(ldx_context *ctx, ldx_store *store, const char *path,
                                    uint64_t size, ldx_reader **opened);
ldx_status ldx_s3_read(ldx_context *ctx, ldx_reader *base, uint64_t offset, size_t size,
                       void *into);
void ldx_s3_close_reader(ldx_reader *base);
ldx_status ldx_s3_put(ldx_context *ctx, ldx_store *store, const char *path, ldx_bytes bytes,
                      bool overwrite);
ldx_status ldx_s3_remove(ldx_context *ctx, ldx_store *store, const char *path);
ldx_status ldx_s3_open_upload(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_upload **opened);
ldx_status ldx_s3_write(ldx_context *ctx, ldx_upload *base, uint64_t offset, ldx_bytes piece);
ldx_status ldx_s3_finish_upload(ldx_context *ctx, ldx_upload *base);
void ldx_s3_close_upload(ldx_upload *base);
ldx_status ldx_s3_list_uploads(ldx_context *ctx, ldx_store *store, const char *folder,
                               ldx_open_upload_fn visit, void *payload);
ldx_status ldx_s3_abort_upload(ldx_context *ctx, ldx_store *store, const char *path,
                               const char *id);
ldx_status ldx_s3_survey(ldx_context *ctx, ldx_store *base, const ldx_survey *survey,
                         ldx_access *access);
ldx_status ldx_s3_restrict(ldx_context *ctx, ldx_store *base, const char *path,
                           const ldx_access *access, bool *changed);
bool ldx_s3_has_read_other_key(const ldx_store *base, const ldx_encryption *encryption);

static inline int64_t ldx_s3_nanos_of(time_t seconds) {
    enum { NANOS = 1000000000 };
    return LDX_MIN(LDX_MAX(seconds, 0), INT64_MAX / NANOS) * NANOS;
}

/* Visits the entries of one page of a listing of `prefix`, and gives the token of the next page,
 * which is empty after the last. Times are whole seconds, as no more is known of a single key. */
enum { LDX_S3_TOKEN_SIZE = 4096 };
LDX_MUST_USE ldx_status ldx_s3_parse_page(ldx_context *ctx, ldx_bytes xml, const char *prefix,
                                          ldx_entry_fn visit, void *payload,
                                          char token[LDX_S3_TOKEN_SIZE]);

#endif
