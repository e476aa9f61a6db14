/* What the files of Google Cloud Storage's protocol share. */
#ifndef LDX_STORE_GCS_GCS_H
#define LDX_STORE_GCS_GCS_H

#include "store/object/client.h"

#define LDX_GCS_MARK "lakedex-write"

/* See ldx_cloud. */
ldx_status ldx_gcs_send_part(ldx_context *ctx, ldx_object_upload *upload, size_t part,
                             ldx_bytes bytes);
ldx_status ldx_gcs_join_parts(ldx_context *ctx, ldx_object_upload *upload, ldx_buffer *scratch);
void ldx_gcs_discard_parts(ldx_context *ctx, ldx_object_upload *upload);

#endif
