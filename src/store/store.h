/* Bytes by path. A store serves the local disk or one cloud, and paths are whole ("/data/t/file",
 * "s3://bucket/t/file"). Everything here is safe for many threads, except that a writer belongs to
 * one. Errors name the path. */
#ifndef LDX_STORE_STORE_H
#define LDX_STORE_STORE_H

#include "base/options.h"
#include "base/pool.h"
#include "base/rowset.h"

typedef struct ldx_store ldx_store;
typedef struct ldx_reader ldx_reader;
typedef struct ldx_writer ldx_writer;

typedef struct ldx_entry {
    const char *name; /* in a listing: relative to the folder */
    uint64_t size;
    int64_t modified_nanos; /* since 1970 */
    bool is_folder;
    bool is_link; /* in a listing: it may lead anywhere, so nothing is deleted through it */
    uint64_t tag; /* see ldx_reader_tag */
} ldx_entry;

typedef ldx_status (*ldx_entry_fn)(ldx_context *ctx, void *payload, const ldx_entry *entry);

/* The store for `uri`. `path` is the URI in its absolute form, with no slash at the end. */
LDX_MUST_USE ldx_status ldx_store_open(ldx_context *ctx, const char *uri, ldx_store **store,
                                       char **path);

/* Credentials for a folder or a bucket, and for all that is under it. */
typedef struct ldx_grant {
    const char *prefix; /* as in "s3://bucket/t". One that is only a scheme, as "s3", has it all. */
    struct ldx_credentials *credentials;
} ldx_grant;

/* What a catalog says about reaching a table. A request takes the grant with the longest prefix.
 * Where none fits it takes the user's own credentials, unless `options` changed the endpoint. */
typedef struct ldx_store_grants {
    const ldx_options *options; /* storage options, which yield to the session's; may be NULL */
    const ldx_grant *items;
    size_t count;
} ldx_store_grants;

/* The same with grants, which may be NULL. The store keeps what it needs of them. */
LDX_MUST_USE ldx_status ldx_store_open_granted(ldx_context *ctx, const char *uri,
                                               const ldx_store_grants *grants, ldx_store **store,
                                               char **path);
/* Whether two whole paths are both local or in the same cloud, however their schemes are spelt. */
bool ldx_is_same_storage(const char *first, const char *second);
/* Adds a user, who closes it too. Both accept NULL. */
ldx_store *ldx_store_retain(ldx_store *store);
void ldx_store_close(ldx_store *store);
/* Takes over what a store for the same path has just found out about the server. */
void ldx_store_inherit(ldx_store *store, const ldx_store *earlier);
/* Differs for stores that were opened with other keys or for another server. 0 for a local one. */
uint64_t ldx_store_settings_hash(const ldx_store *store);
/* Refuses a storage option that no store knows. */
LDX_MUST_USE ldx_status ldx_store_check_options(ldx_context *ctx, const ldx_options *options);
/* Whether each read waits for a network, so that many should be in flight: see ldx_parallel_waits.
 */
bool ldx_store_is_remote(const ldx_store *store);
/* Whether a search's reads go through a disk cache. */
bool ldx_store_has_disk_cache(const ldx_context *ctx, const ldx_store *store);
/* Whether a search should expect its reads to wait for a network: the store is remote, and a disk
 * cache has not served them all of late. */
bool ldx_store_reads_wait(const ldx_context *ctx, const ldx_store *store);
static inline ldx_loop_fn ldx_store_read_loop(const ldx_context *ctx, const ldx_store *store) {
    return ldx_store_reads_wait(ctx, store) ? ldx_parallel_waits : ldx_serial_for;
}
/* The loop for items that mostly wait for the store: ldx_parallel_waits, or else `if_local`. */
ldx_loop_fn ldx_store_loop(const ldx_store *store, ldx_loop_fn if_local);
/* Since 1970, by the clock that stamps the store's files, as far as it is known. */
int64_t ldx_store_now_millis(const ldx_store *store);

/* LDX_NOT_FOUND if there is nothing at `path`. */
LDX_MUST_USE ldx_status ldx_store_stat(ldx_context *ctx, ldx_store *store, const char *path,
                                       ldx_entry *entry);
LDX_MUST_USE ldx_status ldx_store_exists(ldx_context *ctx, ldx_store *store, const char *path,
                                         bool *exists);
/* The folder's own entries, in no order. A missing folder is empty, and a link that leads nowhere
 * is an empty file. */
LDX_MUST_USE ldx_status ldx_store_list(ldx_context *ctx, ldx_store *store, const char *folder,
                                       ldx_entry_fn visit, void *payload);
/* The same, but it may leave out `start` and the names before it, where that spares work. */
LDX_MUST_USE ldx_status ldx_store_list_from(ldx_context *ctx, ldx_store *store, const char *folder,
                                            const char *start, ldx_entry_fn visit, void *payload);
/* As ldx_store_list, for a caller that must miss nothing. An object store can hold keys that no
 * path names, such as "t//x", and this fails with LDX_UNSUPPORTED if one of those under the folder
 * has content.
 */
LDX_MUST_USE ldx_status ldx_store_list_all(ldx_context *ctx, ldx_store *store, const char *folder,
                                           ldx_entry_fn visit, void *payload);
/* Replaces the content of `bytes` by the whole file. */
LDX_MUST_USE ldx_status ldx_store_get(ldx_context *ctx, ldx_store *store, const char *path,
                                      ldx_buffer *bytes);
/* Gives whole files to `visit` in order. A remote store fetches many of them at once. */
typedef ldx_status (*ldx_content_fn)(ldx_context *ctx, void *payload, const char *path,
                                     ldx_bytes content);
LDX_MUST_USE ldx_status ldx_store_get_each(ldx_context *ctx, ldx_store *store,
                                           const char *const *paths, size_t count,
                                           ldx_content_fn visit, void *payload);
/* Both are atomic and durable, and make the folders they need. The second gives LDX_CONFLICT if the
 * file exists; after another failure the file may or may not be there. */
LDX_MUST_USE ldx_status ldx_store_put(ldx_context *ctx, ldx_store *store, const char *path,
                                      ldx_bytes bytes);
LDX_MUST_USE ldx_status ldx_store_put_if_absent(ldx_context *ctx, ldx_store *store,
                                                const char *path, ldx_bytes bytes);
/* Removes a file, or a folder if it is empty. A missing one is no error. */
ldx_status ldx_store_remove(ldx_context *ctx, ldx_store *store, const char *path);
/* Whether `name` is that of a temporary file which a killed put may have left beside its target. */
bool ldx_store_is_leftover(const char *name);

/* A reader holds no descriptor between reads unless it is one of a few, so many may be open. */
LDX_MUST_USE ldx_status ldx_reader_open(ldx_context *ctx, ldx_store *store, const char *path,
                                        ldx_reader **reader);
/* Opens a file whose size and tag an earlier reader gave. On a remote store it makes no request,
 * and it is a read that fails if either has changed. */
LDX_MUST_USE ldx_status ldx_reader_reopen(ldx_context *ctx, ldx_store *store, const char *path,
                                          uint64_t size, uint64_t tag, ldx_reader **reader);
void ldx_reader_close(ldx_reader *reader);
uint64_t ldx_reader_size(const ldx_reader *reader);
const char *ldx_reader_path(const ldx_reader *reader);
/* Changes whenever the content does, on a store whose times are too coarse to tell: in a cloud it
 * is a hash of the ETag or generation. 0 if the store gives none. */
uint64_t ldx_reader_tag(const ldx_reader *reader);
/* How much the store would have a scan read at a time; 0 if small reads cost it little. */
size_t ldx_reader_read_ahead(const ldx_reader *reader);
/* LDX_BAD_DATA if the range passes the end of the file. */
LDX_MUST_USE ldx_status ldx_reader_read(ldx_context *ctx, ldx_reader *reader, uint64_t offset,
                                        size_t size, void *into);
typedef struct ldx_read {
    uint64_t offset;
    size_t size;
    void *into;
} ldx_read;
/* The same for several ranges, which a remote store fetches at once. */
LDX_MUST_USE ldx_status ldx_reader_read_all(ldx_context *ctx, ldx_reader *reader,
                                            const ldx_read *reads, size_t count);
/* Advice that reads within these ranges of bytes will follow. A remote store fetches them at once
 * and keeps them with the reader, as far as the budget allows. Call it before threads share the
 * reader. */
LDX_MUST_USE ldx_status ldx_reader_keep(ldx_context *ctx, ldx_reader *reader,
                                        const ldx_range *ranges, size_t count);
/* Advice that these bytes will be read soon. A local disk, or the disk cache, starts on them, so
 * that reads which are announced together wait for it only once. */
void ldx_reader_expect(const ldx_context *ctx, const ldx_reader *reader, ldx_range range);
/* Replaces the content of `bytes`. Checks the range first, so a damaged size allocates nothing. */
LDX_MUST_USE ldx_status ldx_reader_load(ldx_context *ctx, ldx_reader *reader, uint64_t offset,
                                        uint64_t size, ldx_buffer *bytes);
/* The checksum that ldx_writer_finish gave for these bytes. */
LDX_MUST_USE ldx_status ldx_reader_checksum(ldx_context *ctx, ldx_reader *reader,
                                            uint64_t *checksum);

/* A new file, written in place through a buffer. LDX_CONFLICT if it exists, at the latest when it
 * is finished. */
LDX_MUST_USE ldx_status ldx_writer_open(ldx_context *ctx, ldx_store *store, const char *path,
                                        ldx_writer **writer);
LDX_MUST_USE ldx_status ldx_writer_append(ldx_context *ctx, ldx_writer *writer, const void *bytes,
                                          size_t size);
/* For formats that open with a table of offsets: before any append, sets aside the first `size`
 * bytes, zeroed, which the caller may fill through `head` until the file is finished. */
LDX_MUST_USE ldx_status ldx_writer_reserve_head(ldx_context *ctx, ldx_writer *writer, size_t size,
                                                uint8_t **head);
uint64_t ldx_writer_size(const ldx_writer *writer);
/* Makes the file durable. */
LDX_MUST_USE ldx_status ldx_writer_finish(ldx_context *ctx, ldx_writer *writer, uint64_t *checksum);
/* Removes the file unless it was finished. */
void ldx_writer_close(ldx_writer *writer);

/* What a writer has sent to a remote store without finishing. It takes space, but is no file. */
typedef struct ldx_open_upload {
    const char *path, *id;
    int64_t started_nanos; /* 0 if the store does not tell */
} ldx_open_upload;
typedef ldx_status (*ldx_open_upload_fn)(ldx_context *ctx, void *payload,
                                         const ldx_open_upload *upload);
/* Those at any depth under the folder. LDX_UNSUPPORTED if the server will not tell. */
LDX_MUST_USE ldx_status ldx_store_list_uploads(ldx_context *ctx, ldx_store *store,
                                               const char *folder, ldx_open_upload_fn visit,
                                               void *payload);
LDX_MUST_USE ldx_status ldx_store_abort_upload(ldx_context *ctx, ldx_store *store, const char *path,
                                               const char *id);

#endif
