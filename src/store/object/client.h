/* The inside of an object store: signed requests, tried again while that may help. */
#ifndef LDX_STORE_OBJECT_CLIENT_H
#define LDX_STORE_OBJECT_CLIENT_H

#include "store/object/cloud.h"
#include "store/object/grants.h"

#include <stdatomic.h>

#define LDX_OBJECT_TYPE "application/octet-stream"

typedef struct ldx_object_known_survey {
    uint64_t paths; /* a hash of them */
    ldx_access access;
} ldx_object_known_survey;

struct ldx_object_store {
    ldx_store base;
    const ldx_cloud *cloud;
    ldx_object_settings settings;
    ldx_object_grants grants;
    ldx_http http;
    bool needs_credentials;        /* for the path that it was opened with */
    atomic_uint_fast64_t key_read; /* a hash of the first encryption key that a read has named */
    atomic_bool has_read_several_keys;
    pthread_mutex_t survey_lock;
    ldx_object_known_survey surveys[2]; /* the last of all files, and the last of a sample */
};

/* Fails unless the reply is a success. The reply's status is then 0 if none came, and the error is
 * LDX_NOT_FOUND for 404 and LDX_CONFLICT for a condition that failed. The caller releases the
 * reply. */
LDX_MUST_USE ldx_status ldx_object_send(ldx_context *ctx, ldx_object_store *store,
                                        const ldx_object_request *request, ldx_http_reply *reply);
/* The same, for a reply that says nothing more. */
LDX_MUST_USE ldx_status ldx_object_perform(ldx_context *ctx, ldx_object_store *store,
                                           const ldx_object_request *request);
/* Asks about one object. `http_status` may be NULL. */
LDX_MUST_USE ldx_status ldx_object_inspect(ldx_context *ctx, ldx_object_store *store,
                                           const char *path, int *http_status,
                                           ldx_object_facts *facts);
/* Sends the request that joins an upload's parts, on the condition that its path is free. */
LDX_MUST_USE ldx_status ldx_object_complete(ldx_context *ctx, ldx_object_upload *upload,
                                            ldx_object_request request);

ldx_status ldx_object_fail_malformed(ldx_context *ctx, const char *path, const char *what);
bool ldx_object_parse_size(const char *text, uint64_t *size);
/* The facts that HTTP's own headers give, and the mark. */
void ldx_object_read_headers(const ldx_http *http, const ldx_http_reply *reply,
                             const char *mark_header, ldx_object_facts *facts);

/* Remembers the encryption key that the reply to a read names. */
void ldx_object_note_key(ldx_object_store *store, const ldx_http_reply *reply);
/* For a new file at `path`. */
void ldx_object_choose_encryption(ldx_object_store *store, const char *path,
                                  ldx_encryption *encryption);

/* The backend's functions. */
ldx_status ldx_object_stat(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry);
ldx_status ldx_object_stat_likely_folder(ldx_context *ctx, ldx_store *store, const char *path,
                                         ldx_entry *entry);
ldx_status ldx_object_list(ldx_context *ctx, ldx_store *store, const char *folder,
                           ldx_entry_fn visit, void *payload);
ldx_status ldx_object_list_from(ldx_context *ctx, ldx_store *store, const char *folder,
                                const char *start, ldx_entry_fn visit, void *payload);
ldx_status ldx_object_list_all(ldx_context *ctx, ldx_store *store, const char *folder,
                               ldx_entry_fn visit, void *payload);
ldx_status ldx_object_open_reader(ldx_context *ctx, ldx_store *store, const char *path,
                                  ldx_reader **opened);
ldx_status ldx_object_open_sized_reader(ldx_context *ctx, ldx_store *store, const char *path,
                                        uint64_t size, ldx_reader **opened);
ldx_status ldx_object_read(ldx_context *ctx, ldx_reader *base, uint64_t offset, size_t size,
                           void *into);
void ldx_object_close_reader(ldx_reader *base);
ldx_status ldx_object_put(ldx_context *ctx, ldx_store *base, const char *path, ldx_bytes bytes,
                          bool overwrite);
ldx_status ldx_object_remove(ldx_context *ctx, ldx_store *store, const char *path);
ldx_status ldx_object_open_upload(ldx_context *ctx, ldx_store *store, const char *path,
                                  ldx_upload **opened);
ldx_status ldx_object_write(ldx_context *ctx, ldx_upload *base, uint64_t offset, ldx_bytes piece);
ldx_status ldx_object_finish_upload(ldx_context *ctx, ldx_upload *base);
void ldx_object_close_upload(ldx_upload *base);
ldx_status ldx_object_survey(ldx_context *ctx, ldx_store *base, const ldx_survey *survey,
                             ldx_access *access);
ldx_status ldx_object_restrict(ldx_context *ctx, ldx_store *base, const char *path,
                               const ldx_access *access, bool *changed);
bool ldx_object_has_read_other_key(const ldx_store *base, const ldx_encryption *encryption);

static inline int64_t ldx_object_nanos_of(time_t seconds) {
    enum { NANOS = 1000000000 };
    return LDX_MIN(LDX_MAX(seconds, 0), INT64_MAX / NANOS) * NANOS;
}

static inline bool ldx_object_lists(const ldx_object_request *request) {
    return request->action == LDX_OBJECT_LIST || request->action == LDX_OBJECT_OTHER_LIST;
}

static inline size_t ldx_object_part_count(const ldx_object_upload *upload) {
    return LDX_BUFFER_COUNT(&upload->tags, ldx_part_tag);
}

#endif
