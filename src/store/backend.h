/* What a URI scheme implements. store.c, reader.c and writer.c add what all schemes share: range
 * checks, buffering and checksums. An implementation starts each handle with the struct here. */
#ifndef LDX_STORE_BACKEND_H
#define LDX_STORE_BACKEND_H

#include "store/access.h"

#include <pthread.h>
#include <stdatomic.h>

/* Round the name of a scratch file beside a put's target. */
#define LDX_TEMPORARY_PREFIX ".lakedex-"
#define LDX_TEMPORARY_SUFFIX ".tmp"

/* A new file, as its backend sees it. */
typedef struct ldx_upload {
    ldx_store *store;
} ldx_upload;

typedef struct ldx_store_backend {
    void (*close)(ldx_store *store);
    /* Seconds by which its clock is ahead of this machine's. Optional. */
    int64_t (*clock_offset)(const ldx_store *store);
    ldx_status (*stat)(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry);
    /* The same, quicker for a folder at the cost of a request for a file. For a remote store. */
    ldx_status (*stat_likely_folder)(ldx_context *ctx, ldx_store *store, const char *path,
                                     ldx_entry *entry);
    ldx_status (*list)(ldx_context *ctx, ldx_store *store, const char *folder, ldx_entry_fn visit,
                       void *payload);
    ldx_status (*list_from)(ldx_context *ctx, ldx_store *store, const char *folder,
                            const char *start, ldx_entry_fn visit, void *payload); /* optional */
    /* For a store in which `list` can miss something. Optional for a local one. */
    ldx_status (*list_all)(ldx_context *ctx, ldx_store *store, const char *folder,
                           ldx_entry_fn visit, void *payload);
    ldx_status (*put)(ldx_context *ctx, ldx_store *store, const char *path, ldx_bytes bytes,
                      bool overwrite);
    ldx_status (*remove)(ldx_context *ctx, ldx_store *store, const char *path);

    /* Sets the reader's size. */
    ldx_status (*open_reader)(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_reader **reader);
    /* The same without a request, for a file that should have `size` bytes; its reads give
     * LDX_BAD_DATA if it has not. Optional. */
    ldx_status (*open_sized_reader)(ldx_context *ctx, ldx_store *store, const char *path,
                                    uint64_t size, ldx_reader **reader);
    ldx_status (*read)(ldx_context *ctx, ldx_reader *reader, uint64_t offset, size_t size,
                       void *into);
    void (*expect)(const ldx_reader *reader, ldx_range range); /* optional */
    void (*close_reader)(ldx_reader *reader);

    /* Pieces come in order, except that the one at offset 0 may come last. */
    ldx_status (*open_upload)(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_upload **upload);
    ldx_status (*write)(ldx_context *ctx, ldx_upload *upload, uint64_t offset, ldx_bytes piece);
    ldx_status (*finish_upload)(ldx_context *ctx, ldx_upload *upload);
    /* Leaves nothing behind unless the upload was finished. */
    void (*close_upload)(ldx_upload *upload);
    /* For a store whose unfinished uploads are no files. Optional. */
    ldx_status (*list_uploads)(ldx_context *ctx, ldx_store *store, const char *folder,
                               ldx_open_upload_fn visit, void *payload);
    ldx_status (*abort_upload)(ldx_context *ctx, ldx_store *store, const char *path,
                               const char *id);

    /* See access.h. A backend gives each new file the access that ldx_store_find_rule names.
     * Optional. */
    ldx_status (*survey)(ldx_context *ctx, ldx_store *store, const ldx_survey *survey,
                         ldx_access *access);
    ldx_status (*restrict_file)(ldx_context *ctx, ldx_store *store, const char *path,
                                const ldx_access *access, bool *changed);
    bool (*has_read_other_key)(const ldx_store *store, const ldx_encryption *encryption);
} ldx_store_backend;

struct ldx_store {
    const ldx_store_backend *backend;
    atomic_int further_users;
    uint64_t settings_hash;
    size_t piece_bytes; /* every piece of an upload but the file's last is a multiple of this */
    size_t read_ahead_bytes; /* 0 for a local store */
    ldx_runtime *runtime;    /* of a remote store, whose buffers come from its transfer budget */
    atomic_size_t cached_streak; /* bytes that the disk cache has served since its last miss */
    /* When a remote store was seen to refuse to overwrite, by ldx_clock_seconds; or 0. */
    _Atomic double obeyed_at;
    pthread_mutex_t rules_lock;
    struct ldx_access_rule *rules; /* the newest first */
};

/* Zeroed if no rule has the path. */
void ldx_store_find_rule(ldx_store *store, const char *path, ldx_access *access);
void ldx_store_release_rules(ldx_store *store);

enum { LDX_MOST_KEPT_RANGES = 3 };

typedef struct ldx_kept_range {
    uint64_t offset;
    ldx_buffer bytes;
} ldx_kept_range;

struct ldx_reader {
    ldx_store *store;
    char *path;
    uint64_t size;
    uint64_t tag;
    bool never_changes; /* no other content ever has its path */
    size_t kept_count;
    ldx_kept_range kept[LDX_MOST_KEPT_RANGES];
    struct ldx_block_sums *sums; /* NULL if reads are not tested */
};

/* For a file that should have `size` bytes. On a remote store it makes no request, so it is a read
 * that finds the file missing or of another size. */
LDX_MUST_USE ldx_status ldx_reader_open_sized(ldx_context *ctx, ldx_store *store, const char *path,
                                              uint64_t size, ldx_reader **reader);
/* Reads a range that lies in the file, without testing its sums. */
LDX_MUST_USE ldx_status ldx_reader_fetch(ldx_context *ctx, ldx_reader *reader, ldx_read read);
/* Whether the disk cache has given the range, in blocks that match `sums`. That hashes them once.
 */
bool ldx_reader_get_tested(const ldx_context *ctx, ldx_reader *reader, ldx_read read,
                           const uint32_t *sums);
/* Takes over `bytes` of the file to serve later reads, if the budget has room for them. */
void ldx_reader_offer(ldx_reader *reader, uint64_t offset, ldx_buffer *bytes);
ldx_status ldx_fail_wrong_size(ldx_context *ctx, const char *path, uint64_t size, uint64_t written);

/* A file's checksum is the sum of its blocks' hashes, each seeded by its offset, so pieces may be
 * hashed in any order. `offset` and `piece_bytes` are multiples of the block size. */
enum { LDX_CHECKSUM_BLOCK_BYTES = 1 << 16 };
uint64_t ldx_checksum_piece(uint64_t offset, ldx_bytes piece);

LDX_MUST_USE ldx_status ldx_local_store_open(ldx_context *ctx, const char *uri, ldx_store **store,
                                             char **path);
LDX_MUST_USE ldx_status ldx_object_store_open(ldx_context *ctx, const char *uri,
                                              const ldx_store_grants *grants, ldx_store **opened,
                                              char **path);

/* What local.c and local_access.c share. The first resolves the links in as much of a path as
 * exists, and the caller frees its result. */
char *ldx_local_resolve(ldx_context *ctx, const char *given);
ldx_status ldx_local_survey(ldx_context *ctx, ldx_store *store, const ldx_survey *survey,
                            ldx_access *access);
ldx_status ldx_local_restrict(ldx_context *ctx, ldx_store *store, const char *path,
                              const ldx_access *access, bool *changed);
/* Sets `files` to those of the file at `path`, or else of one beside it, if there is any. */
LDX_MUST_USE ldx_status ldx_local_copy_neighbour(ldx_context *ctx, const char *path,
                                                 ldx_permissions *files);
/* Lets the group of a local folder read if the folder has the setgid bit, which is how a folder is
 * shared on purpose. */
void ldx_local_admit_group(const char *destination, ldx_permissions *files);

#endif
