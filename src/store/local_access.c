/* Who may read local files: their own permissions, and those of the folders on the way to them. */
#include "store/backend.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NEIGHBOURS_SAMPLED = 64 };

typedef struct surveyor {
    const char *destination; /* without links */
    char folder[PATH_MAX];   /* of the last file, as it was given */
    ldx_permissions *files;
} surveyor;

static ldx_status fail_unless_hidden(ldx_context *ctx, const char *path) {
    if (errno == ENOENT || errno == ENOTDIR || errno == EACCES)
        return LDX_OK;
    return ldx_fail_errno(ctx, "cannot tell who may read %s", path);
}

static bool cut_last_name(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash && slash != path;
}

static bool holds(const char *folder, const char *path) {
    return ldx_starts_with(path, folder) && (!path[strlen(folder)] || path[strlen(folder)] == '/');
}

static ldx_status add_folders(ldx_context *ctx, const surveyor *self, const char *file) {
    char path[PATH_MAX];
    if (!realpath(file, path)) {
        LDX_TRY(fail_unless_hidden(ctx, file));
        snprintf(path, sizeof path, "%s", file);
    }
    while (cut_last_name(path) && !holds(path, self->destination)) {
        struct stat info;
        if (stat(path, &info) != 0) {
            LDX_TRY(fail_unless_hidden(ctx, path));
            continue;
        }
        ldx_permissions folder;
        ldx_permissions_read(path, &info, &folder);
        ldx_permissions_shield(self->files, &folder);
    }
    return LDX_OK;
}

static ldx_status add_file(ldx_context *ctx, surveyor *self, const char *path) {
    struct stat info;
    bool is_link = lstat(path, &info) != 0 || S_ISLNK(info.st_mode);
    if (is_link && stat(path, &info) != 0) {
        LDX_TRY(fail_unless_hidden(ctx, path));
    } else {
        ldx_permissions own;
        ldx_permissions_read(path, &info, &own);
        ldx_permissions_narrow(self->files, &own);
    }
    int length = (int)(ldx_last_name(path) - path);
    if (!is_link && strncmp(self->folder, path, (size_t)length) == 0 && !self->folder[length])
        return LDX_OK;
    snprintf(self->folder, sizeof self->folder, "%.*s", is_link ? 0 : length, path);
    return add_folders(ctx, self, path);
}

static ldx_status copy_folder(ldx_context *ctx, const char *given, ldx_permissions *folders) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", given);
    struct stat info;
    if (stat(path, &info) != 0)
        return fail_unless_hidden(ctx, path);
    if (!S_ISDIR(info.st_mode) && !cut_last_name(path))
        return LDX_OK;
    if (stat(path, &info) != 0)
        return fail_unless_hidden(ctx, path);
    ldx_permissions_read(path, &info, folders);
    /* In a folder such as /tmp, those who may write may still not touch what is another's. */
    if (info.st_mode & S_ISVTX) {
        folders->others &= (uint8_t)~LDX_MAY_WRITE;
        for (size_t at = 1; at < folders->count; at++)
            folders->grants[at].bits &= (uint8_t)~LDX_MAY_WRITE;
    }
    return LDX_OK;
}

ldx_status ldx_local_survey(ldx_context *ctx, ldx_store *store, const ldx_survey *survey,
                            ldx_access *access) {
    (void)store;
    if (survey->folder)
        LDX_TRY(copy_folder(ctx, survey->folder, &access->folders));
    char *destination = survey->destination[0] == '/' ? ldx_local_resolve(ctx, survey->destination)
                                                      : ldx_strdup(ctx, "");
    if (!destination)
        return (ldx_status)ctx->error.status;
    surveyor self = {.destination = destination, .files = &access->files};
    const char *paths = (const char *)survey->paths.data;
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < survey->paths.size; at += strlen(paths + at) + 1) {
        status = add_file(ctx, &self, paths + at);
        if (status == LDX_OK)
            status = ldx_poll(ctx);
    }
    ldx_free(destination);
    return status;
}

void ldx_local_admit_group(const char *destination, ldx_permissions *files) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", destination);
    struct stat info;
    while (path[0] == '/' && stat(path, &info) != 0)
        cut_last_name(path);
    if (path[0] == '/' && info.st_mode & S_ISGID)
        files->grants[files->count++] =
            (ldx_acl_entry){.id = info.st_gid, .is_group = true, .bits = LDX_MAY_READ};
}

/* Of the first few, the newest tells best what the folder's writers do today. */
ldx_status ldx_local_copy_neighbour(ldx_context *ctx, const char *path, ldx_permissions *files) {
    struct stat info, newest = {0};
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode)) {
        ldx_permissions_read(path, &info, files);
        return LDX_OK;
    }
    char folder[PATH_MAX], chosen[PATH_MAX + NAME_MAX + 1] = "";
    snprintf(folder, sizeof folder, "%s", path);
    cut_last_name(folder);
    DIR *listing = opendir(folder);
    if (!listing)
        return fail_unless_hidden(ctx, folder);
    const struct dirent *found;
    for (int seen = 0; seen < NEIGHBOURS_SAMPLED && (found = readdir(listing)); seen++) {
        if (found->d_name[0] == '.' || fstatat(dirfd(listing), found->d_name, &info, 0) != 0 ||
            !S_ISREG(info.st_mode) || (*chosen && info.st_mtime <= newest.st_mtime))
            continue;
        newest = info;
        snprintf(chosen, sizeof chosen, "%s/%s", folder, found->d_name);
    }
    closedir(listing);
    if (*chosen)
        ldx_permissions_read(chosen, &newest, files);
    return LDX_OK;
}

static bool is_too_readable(const char *path, const ldx_permissions *allowed) {
    struct stat info;
    if (lstat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return false;
    ldx_permissions own;
    ldx_permissions_read(path, &info, &own);
    return ldx_permissions_exceed(&own, allowed);
}

ldx_status ldx_local_restrict(ldx_context *ctx, ldx_store *store, const char *path,
                              const ldx_access *access, bool *changed) {
    (void)store;
    if (!is_too_readable(path, &access->files))
        return LDX_OK;
    int descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return ldx_fail_errno(ctx, "cannot open %s", path);
    *changed =
        ldx_permissions_apply(&access->files, descriptor) && !is_too_readable(path, &access->files);
    close(descriptor);
    return *changed ? LDX_OK
                    : ldx_fail(ctx, LDX_IO,
                               "cannot change who may read %s; its owner or root has to", path);
}
