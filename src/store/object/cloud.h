/* What differs between the clouds: how a request is spelt, and how a reply is read. The rest of
 * this folder is the same for all of them. */
#ifndef LDX_STORE_OBJECT_CLOUD_H
#define LDX_STORE_OBJECT_CLOUD_H

#include "base/random.h"
#include "store/backend.h"
#include "store/object/settings.h"

enum {
    LDX_OBJECT_PART_BYTES = 8 << 20,
    LDX_OBJECT_TAG_SIZE = 128,
    LDX_OBJECT_TOKEN_SIZE = 4096,
    LDX_OBJECT_UPLOAD_ID_SIZE = 2048
};

typedef struct ldx_object_store ldx_object_store;

typedef enum ldx_object_action {
    LDX_OBJECT_READ,
    LDX_OBJECT_STAT,
    LDX_OBJECT_LIST,
    LDX_OBJECT_PUT,
    LDX_OBJECT_DELETE,
    /* A cloud's own request that writes an object, by POST unless its message says otherwise, and
     * one that reads about the bucket. */
    LDX_OBJECT_OTHER,
    LDX_OBJECT_OTHER_LIST,
} ldx_object_action;

/* Each text but the path may be NULL. */
typedef struct ldx_object_request {
    ldx_object_action action;
    const char *path;         /* whole, as in "s3://bucket/key" */
    ldx_http_message message; /* a body, and what the action does not imply */
    const char *version;      /* that a read must find */
    uint8_t *into;            /* as in ldx_http_request */
    size_t into_size;
    const char *prefix, *delimiter, *most_keys, *token; /* of a listing */
    const char *start;          /* a key before which a listing need give nothing */
    const char *mark;           /* for the new object's metadata */
    bool is_conditional;        /* on there being no such object */
    const char *encrypted_like; /* the path by whose rule the new data is to be encrypted */
    bool is_commit;             /* it waits out throttling, although it cannot be cancelled */
    const char *result;         /* an XML element without which the reply is no success */
} ldx_object_request;

/* A request while its cloud writes it. */
typedef struct ldx_object_draft {
    const ldx_object_settings *settings;
    const ldx_object_request *request;
    ldx_object_url url;
    const char *digest; /* of the request's body; NULL if the method sends none */
    ldx_encryption encryption;
    ldx_http_message message; /* starts as the request's, with the usual method and the server */
    ldx_arena arena;
    ldx_buffer body; /* for a cloud that wraps the request's */
} ldx_object_draft;

/* What the reply to LDX_OBJECT_STAT tells. Starts zeroed. */
typedef struct ldx_object_facts {
    ldx_entry entry;
    bool has_size_and_time;
    char mark[2 * LDX_UUID_TEXT_SIZE];
    ldx_encryption encryption;
} ldx_object_facts;

typedef struct ldx_part_tag {
    char text[LDX_OBJECT_TAG_SIZE];
} ldx_part_tag;

typedef struct ldx_object_upload {
    ldx_upload base;
    ldx_object_store *store;
    ldx_context cleanup;
    char mark[LDX_UUID_TEXT_SIZE];
    char id[LDX_OBJECT_UPLOAD_ID_SIZE]; /* for a cloud that gives one */
    ldx_buffer tags;                    /* an ldx_part_tag for each part */
    size_t groups;                      /* of parts, for a cloud that joins them in steps */
    bool is_sent, is_finished;
    char path[];
} ldx_object_upload;

struct ldx_cloud {
    const char *url_form;        /* for an error */
    const char *condition;       /* what keeps a put from overwriting, for an error */
    const char *endpoint_option; /* the storage option */
    const char *version_header;
    const char *key_header, *error_header; /* NULL if replies have no such header */
    bool has_suffix_ranges;

    /* Sets where the server is. */
    ldx_status (*configure)(ldx_context *ctx, const ldx_options *options, const ldx_object_url *url,
                            ldx_object_settings *settings);
    /* The user's own, which may be NULL. */
    ldx_status (*find_credentials)(ldx_context *ctx, const ldx_options *options,
                                   const ldx_object_settings *settings,
                                   ldx_credentials **credentials);
    /* Whether another host belongs to the same service, and may have the keys. Optional. */
    bool (*trusts_host)(const ldx_object_settings *settings, const char *bucket, const char *host);

    ldx_status (*write_request)(ldx_context *ctx, ldx_object_draft *draft);
    ldx_status (*read_facts)(ldx_context *ctx, const ldx_http *http, const char *path,
                             const ldx_http_reply *reply, ldx_object_facts *facts);
    /* Visits a page's objects and common prefixes by their whole keys, and gives the token of the
     * next page, which is empty after the last. Times are whole seconds, as no more is known of a
     * single object. */
    ldx_status (*read_page)(ldx_context *ctx, const ldx_http *http, const char *folder,
                            ldx_bytes page, ldx_entry_fn visit, void *payload,
                            char token[LDX_OBJECT_TOKEN_SIZE]);

    /* A large file. `begin_parts` and `discard_parts` are optional; the second runs when the upload
     * is closed, whether or not it was finished. */
    ldx_status (*begin_parts)(ldx_context *ctx, ldx_object_upload *upload);
    ldx_status (*send_part)(ldx_context *ctx, ldx_object_upload *upload, size_t part,
                            ldx_bytes bytes);
    ldx_status (*join_parts)(ldx_context *ctx, ldx_object_upload *upload, ldx_buffer *scratch);
    void (*discard_parts)(ldx_context *ctx, ldx_object_upload *upload);

    /* As in ldx_store_backend, and optional. */
    ldx_status (*list_uploads)(ldx_context *ctx, ldx_object_store *store, const char *folder,
                               ldx_open_upload_fn visit, void *payload);
    ldx_status (*abort_upload)(ldx_context *ctx, ldx_object_store *store, const char *path,
                               const char *id);
    /* For a cloud on which an object's key decides who can read it. Optional. */
    ldx_status (*change_key)(ldx_context *ctx, ldx_object_store *store, const char *path,
                             const ldx_encryption *encryption);
};

extern const ldx_cloud ldx_s3, ldx_gcs, ldx_azure;

#endif
