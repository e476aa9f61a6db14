/* What the files of S3's protocol share. */
#ifndef LDX_STORE_S3_S3_H
#define LDX_STORE_S3_S3_H

#include "store/object/client.h"

enum { LDX_S3_KEY_SIZE = 1025 };

/* See ldx_cloud. */
ldx_status ldx_s3_configure(ldx_context *ctx, const ldx_options *options, const ldx_object_url *url,
                            ldx_object_settings *settings);
bool ldx_s3_trusts_host(const ldx_object_settings *settings, const char *bucket, const char *host);
ldx_status ldx_s3_begin_parts(ldx_context *ctx, ldx_object_upload *upload);
ldx_status ldx_s3_send_part(ldx_context *ctx, ldx_object_upload *upload, size_t part,
                            ldx_bytes bytes);
ldx_status ldx_s3_join_parts(ldx_context *ctx, ldx_object_upload *upload, ldx_buffer *xml);
void ldx_s3_discard_parts(ldx_context *ctx, ldx_object_upload *upload);
ldx_status ldx_s3_list_uploads(ldx_context *ctx, ldx_object_store *store, const char *folder,
                               ldx_open_upload_fn visit, void *payload);
ldx_status ldx_s3_abort_upload(ldx_context *ctx, ldx_object_store *store, const char *path,
                               const char *id);

#endif
