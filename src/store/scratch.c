#include "store/scratch.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "base/text.h"
#include "store/spill.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "lakedex-scratch-"
#define FILES "/files"
#define RANDOM_PART "XXXXXX"

enum { ATTEMPTS = 8, OPEN_FOLDERS = 8 };

struct ldx_scratch {
    int lock;
    char folder[PATH_MAX]; /* holds the lock's file, and `path` */
    char path[PATH_MAX];
};

static int remove_entry(const char *path, const struct stat *entry, int kind, struct FTW *place) {
    (void)entry, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* The lock is on a file, as NFS shows no other machine the lock of a folder. */
static int open_lock(const char *folder, int flags) {
    char path[PATH_MAX + sizeof "/lock"];
    snprintf(path, sizeof path, "%s/lock", folder);
    return open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
}

/* errno is ENOENT if a collector took the folder before it was locked. Where the file system has no
 * locks, no collector can take it. */
static bool make_folder(ldx_scratch *self, const char *temp_dir) {
    snprintf(self->folder, sizeof self->folder, "%s/" PREFIX RANDOM_PART, temp_dir);
    if (!mkdtemp(self->folder))
        return false;
    snprintf(self->path, sizeof self->path, "%s" FILES, self->folder);
    self->lock = open_lock(self->folder, O_CREAT);
    struct stat info;
    if (self->lock >= 0) {
        if ((flock(self->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
            (fstat(self->lock, &info) == 0 && info.st_nlink == 0))
            errno = ENOENT;
        else if (mkdir(self->path, 0700) == 0)
            return true;
    }
    int failure = errno;
    if (self->lock >= 0)
        close(self->lock);
    remove_tree(self->folder);
    errno = failure;
    return false;
}

ldx_status ldx_scratch_open(ldx_context *ctx, ldx_scratch **scratch) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_buffer removed = {0};
    ldx_status left_to_gc = ldx_scratch_collect(&aside, false, &removed);
    (void)left_to_gc;
    ldx_buffer_release(&removed);

    *scratch = LDX_NEW(ctx, ldx_scratch);
    if (!*scratch)
        return LDX_NO_MEMORY;
    for (int attempt = 0; attempt == 0 || (attempt < ATTEMPTS && errno == ENOENT); attempt++)
        if (make_folder(*scratch, ctx->runtime->temp_dir))
            return LDX_OK;
    ldx_status status =
        ldx_fail_errno(ctx, "cannot make a folder in %s (see --temp-dir)", ctx->runtime->temp_dir);
    ldx_free(*scratch);
    *scratch = NULL;
    return status;
}

const char *ldx_scratch_path(const ldx_scratch *scratch) { return scratch->path; }

/* The lock's file outlasts the others, so that a kill here leaves the folder known as ours. NFS
 * keeps a file that is open, so the folder itself may go only once that is closed. */
static void remove_locked(const char *folder, int lock) {
    char files[PATH_MAX + sizeof FILES];
    snprintf(files, sizeof files, "%s" FILES, folder);
    remove_tree(files);
    remove_tree(folder);
    close(lock);
    rmdir(folder);
}

void ldx_scratch_close(ldx_scratch *scratch) {
    if (scratch)
        remove_locked(scratch->folder, scratch->lock);
    ldx_free(scratch);
}

/* A folder without a lock is ours only if it is empty. */
static bool collect_folder(const char *path, bool dry_run) {
    int lock = open_lock(path, 0);
    if (lock < 0)
        return !dry_run && rmdir(path) == 0;
    bool is_abandoned = flock(lock, LOCK_EX | LOCK_NB) == 0;
    if (is_abandoned && !dry_run)
        remove_locked(path, lock);
    else
        close(lock);
    return is_abandoned;
}

static bool has_form(const char *name, const char *prefix) {
    return ldx_starts_with(name, prefix) && strlen(name) == strlen(prefix) + strlen(RANDOM_PART);
}

static bool collect_entry(const char *path, bool dry_run) {
    bool is_spill = has_form(ldx_last_name(path), LDX_SPILL_PREFIX);
    struct stat info;
    if ((!is_spill && !has_form(ldx_last_name(path), PREFIX)) || lstat(path, &info) != 0 ||
        info.st_uid != geteuid())
        return false;
    if (is_spill) /* it is written only once it has lost its name */
        return S_ISREG(info.st_mode) && info.st_size == 0 && (dry_run || unlink(path) == 0);
    return S_ISDIR(info.st_mode) && collect_folder(path, dry_run);
}

ldx_status ldx_scratch_collect(ldx_context *ctx, bool dry_run, ldx_buffer *paths) {
    const char *temp_dir = ctx->runtime->temp_dir;
    DIR *listing = opendir(temp_dir);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES
                   ? LDX_OK
                   : ldx_fail_errno(ctx, "cannot list %s", temp_dir);
    for (const struct dirent *found; (found = readdir(listing));) {
        char path[PATH_MAX];
        if ((size_t)snprintf(path, sizeof path, "%s/%s", temp_dir, found->d_name) < sizeof path &&
            collect_entry(path, dry_run))
            ldx_buffer_put(ctx, paths, path, strlen(path) + 1);
    }
    closedir(listing);
    return ldx_buffer_status(ctx, paths);
}
