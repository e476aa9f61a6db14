#include "inject.h"

#include "base/random.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum step {
    ALLOCATE = 1 << 0,
    ALLOCATE_JSON = 1 << 1,
    READ = 1 << 2,
    WRITE = 1 << 3,
    REMOVE = 1 << 4,
    SYNC = 1 << 5,
    RENAME = 1 << 6,
    RENAMED = 1 << 7,
} step;

typedef struct fault {
    const char *name;
    unsigned steps;
    int code; /* for errno; 0 kills the process */
    bool lasts;
} fault;

static const fault faults[] = {
    {"allocation", ALLOCATE, ENOMEM},
    {"json-allocation", ALLOCATE_JSON, ENOMEM},
    {"no-memory", ALLOCATE, ENOMEM, true},
    {"read", READ, EIO},
    {"write", WRITE | REMOVE, EIO},
    {"sync", SYNC, EIO},
    {"publish", RENAME, EIO},
    {"lost-reply", RENAMED, EIO},
    {"full-disk", WRITE | SYNC | RENAME, ENOSPC, true},
    {"dead-disk", READ | WRITE | REMOVE | SYNC | RENAME | RENAMED, EIO, true},
    {"kill", WRITE | REMOVE | SYNC | RENAME | RENAMED, 0},
};

static fault chosen;
static long chosen_point, points_passed, live;

static void print_stack_hash(void) {
    void *frames[64];
    size_t depth = (size_t)backtrace(frames, 64);
    printf("point\t%" PRIx64 "\n", ldx_hash(frames, depth * sizeof *frames, 0));
}

static bool fails(step now) {
    if (!(chosen.steps & now))
        return false;
    long point = points_passed++;
    if (chosen_point < 0) {
        print_stack_hash();
        return false;
    }
    if (chosen.lasts ? point < chosen_point : point != chosen_point)
        return false;
    if (chosen.code == 0) {
        fflush(stdout);
        raise(SIGKILL);
    }
    errno = chosen.code;
    return true;
}

static void print_change(const char *change, int descriptor) {
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    printf("%s\t%.*s\n", change, (int)readlink(link, path, sizeof path), path);
}

static void *counted(void *resource) {
    live += resource != NULL;
    return resource;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) { return fails(ALLOCATE) ? NULL : counted(__real_malloc(size)); }

WRAP(void *, calloc, size_t count, size_t size) {
    return fails(ALLOCATE) ? NULL : counted(__real_calloc(count, size));
}

WRAP(void, free, void *block) {
    live -= block != NULL;
    __real_free(block);
}

WRAP(void *, mmap, void *at, size_t size, int protection, int flags, int descriptor, off_t offset) {
    return fails(ALLOCATE) ? MAP_FAILED
                           : counted(__real_mmap(at, size, protection, flags, descriptor, offset));
}

WRAP(int, munmap, void *at, size_t size) {
    live--;
    return __real_munmap(at, size);
}

WRAP(int, open, const char *path, int flags, ...) {
    if (fails(flags & O_CREAT ? WRITE : READ))
        return -1;
    va_list rest;
    va_start(rest, flags);
    int descriptor = __real_open(path, flags, flags & O_CREAT ? va_arg(rest, mode_t) : 0);
    va_end(rest);
    live += descriptor >= 0;
    if (descriptor >= 0 && flags & O_CREAT && chosen.name)
        printf("create\t%s\n", path);
    return descriptor;
}

WRAP(int, mkostemp, char *path, int flags) {
    if (fails(WRITE))
        return -1;
    int descriptor = __real_mkostemp(path, flags);
    live += descriptor >= 0;
    printf("spill\t%s\n", path);
    return descriptor;
}

WRAP(int, close, int descriptor) {
    live--;
    return __real_close(descriptor);
}

WRAP(DIR *, opendir, const char *path) {
    return fails(READ) ? NULL : counted(__real_opendir(path));
}

WRAP(struct dirent *, readdir, DIR *listing) {
    return fails(READ) ? NULL : __real_readdir(listing);
}

WRAP(int, closedir, DIR *listing) {
    live--;
    return __real_closedir(listing);
}

WRAP(int, stat, const char *path, struct stat *info) {
    return fails(READ) ? -1 : __real_stat(path, info);
}

WRAP(ssize_t, pread, int descriptor, void *into, size_t size, off_t offset) {
    return fails(READ) ? -1 : __real_pread(descriptor, into, size, offset);
}

/* Writes are short, so that a fault can leave half a file. */
WRAP(ssize_t, pwrite, int descriptor, const void *bytes, size_t size, off_t offset) {
    if (fails(WRITE))
        return -1;
    print_change("write", descriptor);
    return __real_pwrite(descriptor, bytes, offset == 0 ? (size + 1) / 2 : size, offset);
}

/* Only the model needs to know. */
WRAP(int, fsync, int descriptor) {
    if (fails(SYNC))
        return -1;
    print_change("sync", descriptor);
    return 0;
}

WRAP(int, mkdir, const char *path, mode_t mode) {
    if (fails(WRITE) || __real_mkdir(path, mode) != 0)
        return -1;
    printf("create\t%s\n", path);
    return 0;
}

WRAP(int, remove, const char *path) { return fails(REMOVE) ? -1 : __real_remove(path); }
WRAP(int, unlink, const char *path) { return fails(REMOVE) ? -1 : __real_unlink(path); }

WRAP(int, renameat2, int from_folder, const char *from, int to_folder, const char *to,
     unsigned flags) {
    if (fails(RENAME) || __real_renameat2(from_folder, from, to_folder, to, flags) != 0)
        return -1;
    printf("%s\t%s\t%s\n", flags & RENAME_NOREPLACE ? "publish" : "rename", from, to);
    return fails(RENAMED) ? -1 : 0;
}

static void *allocate_json(size_t size) {
    return fails(ALLOCATE_JSON) ? NULL : counted(__real_malloc(size));
}

bool inject_fault(const char *name, long point) {
    json_set_alloc_funcs(allocate_json, __wrap_free);
    chosen_point = point;
    for (size_t at = 0; at < sizeof faults / sizeof *faults; at++)
        if (strcmp(faults[at].name, name) == 0)
            chosen = faults[at];
    return chosen.name != NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

long inject_finish(void) {
    chosen = (fault){0};
    return live;
}
