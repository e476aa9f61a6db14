/* Who may use a local file: its owner, group and mode, and its POSIX access control list. */
#ifndef LDX_STORE_PERMISSIONS_H
#define LDX_STORE_PERMISSIONS_H

#include "base/context.h"

#include <sys/stat.h>

enum { LDX_MAY_ENTER = 1, LDX_MAY_WRITE = 2, LDX_MAY_READ = 4, LDX_MOST_GRANTS = 64 };

typedef struct ldx_acl_entry {
    uint32_t id;
    bool is_group;
    uint8_t bits;
} ldx_acl_entry;

/* A user's grant counts before those of its groups, and those before `others`. Zeroed, it says
 * nothing, and a new file is left to the umask. */
typedef struct ldx_permissions {
    bool is_set;
    bool passes_on_group; /* a folder's setgid bit */
    uint8_t others;
    size_t count;
    ldx_acl_entry grants[LDX_MOST_GRANTS]; /* the owner and its group come first */
} ldx_permissions;

void ldx_permissions_read(const char *path, const struct stat *info, ldx_permissions *permissions);
/* Leaves only what both allow. Where no list of grants can say that, it leaves less. */
void ldx_permissions_narrow(ldx_permissions *permissions, const ldx_permissions *other);
/* Leaves only those who may enter the folder. */
void ldx_permissions_shield(ldx_permissions *permissions, const ldx_permissions *folder);
bool ldx_permissions_are_public(const ldx_permissions *permissions);
/* Whether a file's permissions let someone read it whom `allowed` does not. */
bool ldx_permissions_exceed(const ldx_permissions *file, const ldx_permissions *allowed);

/* The mode to create with, so that nobody else can open it before ldx_permissions_apply. */
mode_t ldx_permissions_first_mode(const ldx_permissions *permissions, bool is_folder);
/* Comes as near as this process and the file system allow, and never beyond. False, with errno set,
 * if a file stays readable to everyone although it should not be. */
bool ldx_permissions_apply(const ldx_permissions *permissions, int descriptor);

#endif
