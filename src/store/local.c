/* The local file system. A file is durable once it and its folder are synced, and is published by a
 * rename that cannot replace another. */
#include "store/backend.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "store/posix.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 20, WRITEBACK_BYTES = 8 << 20, MOST_HELD_DESCRIPTORS = 64 };

typedef struct local_store {
    ldx_store base;
    atomic_int held_descriptors;
} local_store;

typedef struct local_reader {
    ldx_reader base;
    int descriptor; /* -1 if the file is opened for each read */
    struct stat identity;
} local_reader;

typedef struct local_upload {
    ldx_upload base;
    int descriptor;
    bool finished;
    uint64_t written_back;
    char path[];
} local_upload;

/* ---- Folders ---- */

/* False if there is none, or it is too long. */
static bool parent_of(const char *path, char parent[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    if (!slash || slash - path >= PATH_MAX || !slash[1]) {
        errno = ENAMETOOLONG;
        return false;
    }
    snprintf(parent, PATH_MAX, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    return true;
}

static bool sync_parent(const char *path) {
    char parent[PATH_MAX];
    int folder = parent_of(path, parent) ? open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0)
        return false;
    /* Some file systems cannot sync a folder, and need not. */
    bool synced = fsync(folder) == 0 || errno == EINVAL;
    close(folder);
    return synced;
}

static bool make_folder(const char *path, const ldx_permissions *permissions) {
    if (mkdir(path, ldx_permissions_first_mode(permissions, true)) != 0)
        return false;
    if (!permissions->is_set)
        return true;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool is_made = ldx_permissions_apply(permissions, folder);
    close(folder);
    return is_made;
}

static bool make_parents(const char *path, const ldx_permissions *permissions) {
    char parent[PATH_MAX];
    if (!parent_of(path, parent))
        return false;
    if (make_folder(parent, permissions) ||
        (errno == ENOENT && make_parents(parent, permissions) && make_folder(parent, permissions)))
        return sync_parent(parent);
    return errno == EEXIST;
}

static ldx_entry entry_of(const char *name, const struct stat *info) {
    return (ldx_entry){name, (uint64_t)info->st_size,
                       (int64_t)info->st_mtim.tv_sec * 1000000000 + info->st_mtim.tv_nsec,
                       S_ISDIR(info->st_mode)};
}

static ldx_status local_stat(ldx_context *ctx, ldx_store *store, const char *path,
                             ldx_entry *entry) {
    (void)store;
    struct stat info;
    if (stat(path, &info) != 0)
        return ldx_fail_errno(ctx, "cannot find %s", path);
    *entry = entry_of(path, &info);
    return LDX_OK;
}

static ldx_status visit_entries(ldx_context *ctx, DIR *listing, const char *folder,
                                const char *start, ldx_entry_fn visit, void *payload) {
    for (;;) {
        errno = 0;
        const struct dirent *found = readdir(listing);
        if (!found)
            return errno ? ldx_fail_errno(ctx, "cannot list %s", folder) : LDX_OK;
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0 ||
            strcmp(found->d_name, start) <= 0)
            continue;
        struct stat info;
        bool exists = fstatat(dirfd(listing), found->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0;
        bool is_link = exists && S_ISLNK(info.st_mode);
        if (is_link && fstatat(dirfd(listing), found->d_name, &info, 0) != 0) {
            exists = errno == ENOENT; /* it leads nowhere, and `info` is still the link's */
            info.st_size = 0;
        }
        if (exists) {
            ldx_entry entry = entry_of(found->d_name, &info);
            entry.is_link = is_link;
            LDX_TRY(visit(ctx, payload, &entry));
        } else if (errno != ENOENT) {
            return ldx_fail_errno(ctx, "cannot look at %s/%s", folder, found->d_name);
        }
    }
}

static ldx_status local_list_from(ldx_context *ctx, ldx_store *store, const char *folder,
                                  const char *start, ldx_entry_fn visit, void *payload) {
    (void)store;
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? LDX_OK
                                                   : ldx_fail_errno(ctx, "cannot list %s", folder);
    ldx_status status = visit_entries(ctx, listing, folder, start, visit, payload);
    closedir(listing);
    return status;
}

static ldx_status local_list(ldx_context *ctx, ldx_store *store, const char *folder,
                             ldx_entry_fn visit, void *payload) {
    return local_list_from(ctx, store, folder, "", visit, payload);
}

static ldx_status local_remove(ldx_context *ctx, ldx_store *store, const char *path) {
    (void)store;
    if (remove(path) == 0 || errno == ENOENT || errno == ENOTEMPTY || errno == EEXIST)
        return LDX_OK;
    return ldx_fail_errno(ctx, "cannot delete %s", path);
}

/* ---- Reading ---- */

static void local_expect(const ldx_reader *base, ldx_range range) {
    const local_reader *reader = (const local_reader *)base;
    if (reader->descriptor >= 0)
        posix_fadvise(reader->descriptor, (off_t)range.first, (off_t)range.count,
                      POSIX_FADV_WILLNEED);
}

static void local_close_reader(ldx_reader *base) {
    local_reader *reader = (local_reader *)base;
    if (reader->descriptor >= 0) {
        close(reader->descriptor);
        atomic_fetch_sub(&((local_store *)base->store)->held_descriptors, 1);
    }
    ldx_free(reader);
}

static ldx_status open_file(ldx_context *ctx, const char *path, int *descriptor,
                            struct stat *info) {
    /* Without O_NONBLOCK, a named pipe would hang here. */
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*descriptor < 0)
        return ldx_fail_errno(ctx, "cannot open %s", path);
    if (fstat(*descriptor, info) == 0 && S_ISREG(info->st_mode))
        return LDX_OK;
    close(*descriptor);
    return ldx_fail(ctx, LDX_IO, "cannot open %s: it is not a regular file", path);
}

static ldx_status local_open_reader(ldx_context *ctx, ldx_store *store, const char *path,
                                    ldx_reader **opened) {
    local_reader *reader = ldx_alloc(ctx, 1, sizeof *reader + strlen(path) + 1);
    if (!reader)
        return LDX_NO_MEMORY;
    ldx_status status = open_file(ctx, path, &reader->descriptor, &reader->identity);
    if (status != LDX_OK) {
        ldx_free(reader);
        return status;
    }
    reader->base = (ldx_reader){store, memcpy(reader + 1, path, strlen(path) + 1),
                                (uint64_t)reader->identity.st_size};
    atomic_int *held = &((local_store *)store)->held_descriptors;
    if (atomic_fetch_add(held, 1) >= MOST_HELD_DESCRIPTORS) {
        atomic_fetch_sub(held, 1);
        close(reader->descriptor);
        reader->descriptor = -1;
    }
    *opened = &reader->base;
    return LDX_OK;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static ldx_status local_read(ldx_context *ctx, ldx_reader *base, uint64_t offset, size_t size,
                             void *into) {
    const local_reader *reader = (const local_reader *)base;
    int descriptor = reader->descriptor;
    struct stat now = reader->identity;
    if (descriptor < 0)
        LDX_TRY(open_file(ctx, base->path, &descriptor, &now));
    ldx_status status = LDX_OK;
    if (!is_same_file(&now, &reader->identity))
        status = ldx_fail(ctx, LDX_CONFLICT, "%s changed while it was open; open the table again",
                          base->path);
    else if (!ldx_read_fully(descriptor, offset, size, into))
        status = ldx_fail_errno(ctx, "cannot read %s", base->path);
    if (reader->descriptor < 0)
        close(descriptor);
    return status;
}

/* ---- Writing ---- */

/* Makes the file at `path`, with the access that `target` is to have. */
static ldx_status create_file(ldx_context *ctx, ldx_store *store, const char *path,
                              const char *target, int *descriptor) {
    ldx_access access;
    ldx_store_find_rule(store, target, &access);
    if (access.follows_neighbours)
        LDX_TRY(ldx_local_copy_neighbour(ctx, target, &access.files));
    mode_t mode = ldx_permissions_first_mode(&access.files, false);
    /* Another process's clean-up may remove the new folder while it is still empty. */
    for (int attempt = 0; attempt < 4; attempt++) {
        *descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (*descriptor >= 0 || errno != ENOENT ||
            (!make_parents(path, &access.folders) && errno != ENOENT))
            break;
    }
    if (*descriptor < 0)
        return ldx_fail_errno(ctx, "cannot %s %s", path == target ? "create" : "write", target);
    if (ldx_permissions_apply(&access.files, *descriptor))
        return LDX_OK;
    close(*descriptor);
    unlink(path);
    return ldx_fail(ctx, LDX_IO,
                    "the file system would let everyone read %s, unlike the table's data; choose "
                    "another --index-location",
                    target);
}

static ldx_status local_open_upload(ldx_context *ctx, ldx_store *store, const char *path,
                                    ldx_upload **opened) {
    local_upload *upload = ldx_alloc_zeroed(ctx, 1, sizeof *upload + strlen(path) + 1);
    if (!upload)
        return LDX_NO_MEMORY;
    memcpy(upload->path, path, strlen(path) + 1);
    ldx_status status = create_file(ctx, store, path, path, &upload->descriptor);
    if (status != LDX_OK) {
        ldx_free(upload);
        return status;
    }
    upload->base.store = store;
    *opened = &upload->base;
    return LDX_OK;
}

static ldx_status local_write(ldx_context *ctx, ldx_upload *base, uint64_t offset,
                              ldx_bytes piece) {
    local_upload *upload = (local_upload *)base;
    if (!ldx_write_fully(upload->descriptor, offset, piece.data, piece.size))
        return ldx_fail_errno(ctx, "cannot write %s", upload->path);
    /* Start the disk now, so that little is left for the sync at the end. */
    uint64_t end = offset + piece.size;
    if (end >= upload->written_back + WRITEBACK_BYTES) {
        sync_file_range(upload->descriptor, (off_t)upload->written_back,
                        (off_t)(end - upload->written_back), SYNC_FILE_RANGE_WRITE);
        upload->written_back = end;
    }
    return LDX_OK;
}

static ldx_status local_finish_upload(ldx_context *ctx, ldx_upload *base) {
    local_upload *upload = (local_upload *)base;
    if (fsync(upload->descriptor) != 0 || !sync_parent(upload->path))
        return ldx_fail_errno(ctx, "cannot write %s", upload->path);
    upload->finished = true;
    return LDX_OK;
}

static void local_close_upload(ldx_upload *base) {
    local_upload *upload = (local_upload *)base;
    close(upload->descriptor);
    if (!upload->finished)
        unlink(upload->path);
    ldx_free(upload);
}

/* Keeps errno. */
static bool is_at(int descriptor, const char *path) {
    struct stat own, there;
    int failure = errno;
    bool is_same =
        fstat(descriptor, &own) == 0 && stat(path, &there) == 0 && own.st_ino == there.st_ino;
    errno = failure;
    return is_same;
}

/* NFS and some others lack RENAME_NOREPLACE, but have hard links. When a reply is lost, NFS repeats
 * the request, and then reports that the file it has just made exists. */
static bool publish(int descriptor, const char *from, const char *to, bool overwrite) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, overwrite ? 0 : RENAME_NOREPLACE) == 0)
        return true;
    if (!overwrite && (errno == EINVAL || errno == ENOSYS) && link(from, to) == 0)
        return true;
    return errno == EEXIST && is_at(descriptor, to);
}

static ldx_status local_put(ldx_context *ctx, ldx_store *store, const char *path, ldx_bytes bytes,
                            bool overwrite) {
    ldx_uuid uuid;
    char name[LDX_UUID_TEXT_SIZE], parent[PATH_MAX], temporary[PATH_MAX + 64];
    LDX_TRY(ldx_uuid_random(ctx, &uuid));
    ldx_uuid_format(&uuid, name);
    if (!parent_of(path, parent))
        return ldx_fail_errno(ctx, "cannot write %s", path);
    snprintf(temporary, sizeof temporary, "%s/" LDX_TEMPORARY_PREFIX "%s" LDX_TEMPORARY_SUFFIX,
             parent, name);
    int descriptor = -1;
    LDX_TRY(create_file(ctx, store, temporary, path, &descriptor));
    ldx_status status = LDX_OK;
    if (!ldx_write_fully(descriptor, 0, bytes.data, bytes.size) || fsync(descriptor) != 0 ||
        !publish(descriptor, temporary, path, overwrite) || !sync_parent(path))
        status = ldx_fail_errno(ctx, "cannot write %s", path);
    close(descriptor);
    unlink(temporary);
    return status;
}

/* ---- The store ---- */

static void local_close(ldx_store *store) { ldx_free(store); }

static const ldx_store_backend local_backend = {
    .close = local_close,
    .stat = local_stat,
    .list = local_list,
    .list_from = local_list_from,
    .put = local_put,
    .remove = local_remove,
    .open_reader = local_open_reader,
    .read = local_read,
    .expect = local_expect,
    .close_reader = local_close_reader,
    .open_upload = local_open_upload,
    .write = local_write,
    .finish_upload = local_finish_upload,
    .close_upload = local_close_upload,
    .survey = ldx_local_survey,
    .restrict_file = ldx_local_restrict,
};

char *ldx_local_resolve(ldx_context *ctx, const char *given) {
    char existing[PATH_MAX], resolved[PATH_MAX];
    size_t length = strlen(given);
    while (length > 1 && given[length - 1] == '/')
        length--;
    for (size_t kept = length;; kept--) {
        if (kept > 0 && kept < length && given[kept - 1] != '/')
            continue;
        snprintf(existing, sizeof existing, "%.*s", kept ? (int)kept : 1, kept ? given : ".");
        if (kept < sizeof existing && realpath(existing, resolved)) {
            bool joined = kept < length && strcmp(resolved, "/") != 0;
            return ldx_format(ctx, "%s%s%.*s", resolved, joined ? "/" : "", (int)(length - kept),
                              given + kept);
        }
        if (kept == 0) {
            ldx_fail_errno(ctx, "cannot resolve %s", given);
            return NULL;
        }
    }
}

ldx_status ldx_local_store_open(ldx_context *ctx, const char *uri, ldx_store **store, char **path) {
    bool is_url = ldx_starts_with(uri, "file:/");
    if (is_url)
        uri += strlen(ldx_starts_with(uri, "file:///") ? "file://" : "file:");
    char *given = ldx_format(ctx, "%s", uri);
    local_store *local = given ? LDX_NEW(ctx, local_store) : NULL;
    /* So that one place has one name. */
    *path = local ? ldx_local_resolve(ctx, is_url ? ldx_percent_decode(given) : given) : NULL;
    ldx_free(given);
    if (!*path) {
        ldx_free(local);
        return (ldx_status)ctx->error.status;
    }
    local->base = (ldx_store){.backend = &local_backend,
                              .piece_bytes = PIECE_BYTES,
                              .rules_lock = PTHREAD_MUTEX_INITIALIZER};
    *store = &local->base;
    return LDX_OK;
}
