/* The list is read and written as the kernel's extended attribute, whose form is fixed. */
#include "store/permissions.h"

#include <endian.h>
#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LIST_ATTRIBUTE "system.posix_acl_access"

enum { ALL_BITS = 7, UNNAMED_ENTRIES = 4 };

typedef struct posix_acl_xattr_entry list_entry;

typedef struct access_list {
    struct posix_acl_xattr_header header;
    list_entry entries[LDX_MOST_GRANTS + UNNAMED_ENTRIES];
} access_list;

static const ldx_acl_entry *find(const ldx_permissions *within, const ldx_acl_entry *whose) {
    for (const ldx_acl_entry *grant = within->grants; grant < within->grants + within->count;
         grant++)
        if (grant->is_group == whose->is_group && grant->id == whose->id)
            return grant;
    return NULL;
}

/* What someone without a grant may do, whichever groups they are in. */
static uint8_t least_bits(const ldx_permissions *permissions) {
    uint8_t bits = permissions->others;
    for (size_t at = 0; at < permissions->count; at++)
        if (permissions->grants[at].is_group)
            bits &= permissions->grants[at].bits;
    return bits;
}

static uint8_t bits_of(const ldx_permissions *within, const ldx_acl_entry *whose) {
    const ldx_acl_entry *found = find(within, whose);
    return found ? found->bits : least_bits(within);
}

static bool may_read(uint8_t bits) { return bits & LDX_MAY_READ; }

/* The first that may read, else NULL. */
static const ldx_acl_entry *first_reader(const ldx_permissions *permissions, bool is_group) {
    for (size_t at = 0; at < permissions->count; at++)
        if (permissions->grants[at].is_group == is_group && may_read(permissions->grants[at].bits))
            return &permissions->grants[at];
    return NULL;
}

static void keep_only_owner(ldx_permissions *permissions) {
    permissions->others = 0;
    permissions->count = permissions->count > 0 && !permissions->grants[0].is_group;
}

void ldx_permissions_read(const char *path, const struct stat *info, ldx_permissions *permissions) {
    uint8_t mask = info->st_mode >> 3 & ALL_BITS; /* if there is a list */
    *permissions =
        (ldx_permissions){.is_set = true,
                          .passes_on_group = S_ISDIR(info->st_mode) && info->st_mode & S_ISGID,
                          .others = info->st_mode & ALL_BITS,
                          .count = 2,
                          .grants = {{.id = info->st_uid, .bits = info->st_mode >> 6 & ALL_BITS},
                                     {.id = info->st_gid, .is_group = true, .bits = mask}}};
    access_list list;
    ssize_t size = getxattr(path, LIST_ATTRIBUTE, &list, sizeof list - 2 * sizeof(list_entry));
    if (size < 0 && errno == ERANGE)
        keep_only_owner(permissions);
    size_t count = size > 0 ? ((size_t)size - sizeof list.header) / sizeof(list_entry) : 0;
    for (const list_entry *entry = list.entries; entry < list.entries + count; entry++) {
        uint16_t tag = le16toh(entry->e_tag);
        ldx_acl_entry grant = {.id = le32toh(entry->e_id),
                               .is_group = tag == ACL_GROUP,
                               .bits = le16toh(entry->e_perm) & mask};
        if (tag == ACL_GROUP_OBJ)
            permissions->grants[1].bits = grant.bits;
        else if (tag == ACL_GROUP && grant.id == info->st_gid)
            permissions->grants[1].bits |= grant.bits;
        else if ((tag == ACL_GROUP || tag == ACL_USER) && !find(permissions, &grant) &&
                 permissions->count < LDX_MOST_GRANTS)
            permissions->grants[permissions->count++] = grant;
    }
}

/* False if they do not fit. */
static bool add_narrowed(ldx_permissions *both, const ldx_permissions *own,
                         const ldx_permissions *other) {
    for (const ldx_acl_entry *given = own->grants; given < own->grants + own->count; given++) {
        ldx_acl_entry grant = *given;
        grant.bits &= bits_of(other, given);
        bool is_shared = find(other, given);
        /* The other may allow it through a group, so it must not turn into a denial. */
        bool is_undecided = !is_shared && may_read(given->bits) && !may_read(grant.bits);
        bool is_needless = !is_shared && may_read(grant.bits) && grant.bits == both->others &&
                           ldx_permissions_are_public(own) && first_reader(both, grant.is_group);
        if (is_undecided || is_needless || find(both, given))
            continue;
        if (both->count == LDX_MOST_GRANTS)
            return false;
        both->grants[both->count++] = grant;
    }
    return true;
}

void ldx_permissions_narrow(ldx_permissions *permissions, const ldx_permissions *other) {
    if (!permissions->is_set) {
        *permissions = *other;
        return;
    }
    ldx_permissions both = {.is_set = true, .others = permissions->others & other->others};
    if (!add_narrowed(&both, permissions, other) || !add_narrowed(&both, other, permissions))
        keep_only_owner(&both);
    *permissions = both;
}

void ldx_permissions_shield(ldx_permissions *permissions, const ldx_permissions *folder) {
    const uint8_t inside = LDX_MAY_READ | LDX_MAY_WRITE;
    ldx_permissions entering = *folder;
    entering.others = folder->others & LDX_MAY_ENTER ? inside : 0;
    for (size_t at = 0; at < folder->count; at++)
        entering.grants[at].bits = folder->grants[at].bits & LDX_MAY_ENTER ? inside : 0;
    if (!ldx_permissions_are_public(&entering))
        ldx_permissions_narrow(permissions, &entering);
}

bool ldx_permissions_are_public(const ldx_permissions *permissions) {
    bool is_public = may_read(permissions->others);
    for (size_t at = 0; at < permissions->count; at++)
        is_public &= may_read(permissions->grants[at].bits);
    return is_public;
}

bool ldx_permissions_exceed(const ldx_permissions *file, const ldx_permissions *allowed) {
    if (may_read(file->others) && !may_read(allowed->others))
        return true;
    for (const ldx_acl_entry *grant = file->grants; grant < file->grants + file->count; grant++) {
        /* The owner has read the data to write this file, perhaps as one of a group. */
        bool is_builder = grant == file->grants &&
                          (grant->id == 0 || grant->id == geteuid() || first_reader(allowed, true));
        if (!is_builder && may_read(grant->bits) && !may_read(bits_of(allowed, grant)))
            return true;
    }
    for (const ldx_acl_entry *grant = allowed->grants; grant < allowed->grants + allowed->count;
         grant++)
        if (!may_read(grant->bits) && !find(file, grant) &&
            (may_read(file->others) || (!grant->is_group && first_reader(file, true))))
            return true;
    return false;
}

/* ---- Setting them ---- */

static uint8_t usable_bits(bool is_folder) {
    return is_folder ? ALL_BITS : LDX_MAY_READ | LDX_MAY_WRITE;
}

static mode_t mode_of(bool is_folder, uint8_t group, uint8_t others) {
    uint8_t usable = usable_bits(is_folder);
    return (mode_t)(usable << 6 | (group & usable) << 3 | (others & usable));
}

mode_t ldx_permissions_first_mode(const ldx_permissions *permissions, bool is_folder) {
    uint8_t bits = !permissions->is_set                      ? ALL_BITS
                   : ldx_permissions_are_public(permissions) ? least_bits(permissions)
                                                             : 0;
    return mode_of(is_folder, bits, bits);
}

/* Only root may give a file away, and only a member to a group. */
static void take_owners(const ldx_permissions *permissions, int descriptor, struct stat *info) {
    const ldx_acl_entry *group = first_reader(permissions, true);
    for (size_t at = 0; !group && at < permissions->count; at++)
        group = permissions->grants[at].is_group ? &permissions->grants[at] : NULL;
    const ldx_acl_entry *owner = first_reader(permissions, false);
    if (group && group->id != info->st_gid && fchown(descriptor, (uid_t)-1, group->id) == 0)
        info->st_gid = group->id;
    if (owner && owner->id != info->st_uid && fchown(descriptor, owner->id, (gid_t)-1) == 0)
        info->st_uid = owner->id;
}

/* Whether the grant says more than the mode can. */
static bool needs_entry(const ldx_permissions *permissions, const ldx_acl_entry *grant,
                        const struct stat *info) {
    if (grant->is_group ? grant->id == info->st_gid : grant->id == info->st_uid || grant->id == 0)
        return false;
    if (grant->bits == 0)
        return !grant->is_group || permissions->others != 0;
    uint8_t relevant = S_ISDIR(info->st_mode) ? ALL_BITS : LDX_MAY_READ;
    return (grant->bits & relevant) != (least_bits(permissions) & relevant) ||
           (grant->bits & relevant) != (permissions->others & relevant) ||
           (!grant->is_group && !may_read(grant->bits));
}

static list_entry entry_of(uint16_t tag, uint32_t id, uint8_t bits) {
    return (list_entry){.e_tag = htole16(tag), .e_perm = htole16(bits), .e_id = htole32(id)};
}

static int compare_entries(const void *first, const void *second) {
    const list_entry *a = first, *b = second;
    uint64_t left = (uint64_t)le16toh(a->e_tag) << 32 | le32toh(a->e_id);
    uint64_t right = (uint64_t)le16toh(b->e_tag) << 32 | le32toh(b->e_id);
    return (left > right) - (left < right);
}

/* Also replaces a list that the file took from its folder. */
static void set_list_and_mode(const ldx_permissions *permissions, int descriptor,
                              const struct stat *info) {
    const uint32_t nobody = (uint32_t)ACL_UNDEFINED_ID;
    bool is_folder = S_ISDIR(info->st_mode), has_denials = false;
    uint8_t usable = usable_bits(is_folder), others = permissions->others & usable;
    uint8_t group =
        bits_of(permissions, &(ldx_acl_entry){.id = info->st_gid, .is_group = true}) & usable;
    uint8_t mask = group;
    access_list list = {.header = {.a_version = htole32(POSIX_ACL_XATTR_VERSION)}};
    size_t count = 0;
    for (size_t at = 0; at < permissions->count; at++) {
        const ldx_acl_entry *grant = &permissions->grants[at];
        if (!needs_entry(permissions, grant, info))
            continue;
        uint8_t bits = grant->bits & (is_folder ? ALL_BITS : group | LDX_MAY_READ);
        list.entries[count++] = entry_of(grant->is_group ? ACL_GROUP : ACL_USER, grant->id, bits);
        mask |= bits;
        has_denials |= !may_read(bits);
    }
    /* With an empty mask, the kernel would skip the list and its denials. */
    if (count > 0)
        list.entries[count++] = entry_of(ACL_MASK, nobody, mask |= others);
    list.entries[count++] = entry_of(ACL_USER_OBJ, nobody, usable);
    list.entries[count++] = entry_of(ACL_GROUP_OBJ, nobody, group);
    list.entries[count++] = entry_of(ACL_OTHER, nobody, others);
    qsort(list.entries, count, sizeof(list_entry), compare_entries);
    size_t size = sizeof list.header + count * sizeof(list_entry);
    mode_t mode = mode_of(is_folder, mask, others);
    bool is_done = count == UNNAMED_ENTRIES - 1 && ldx_permissions_are_public(permissions) &&
                   (info->st_mode & ACCESSPERMS) == mode;
    if (!is_done && fsetxattr(descriptor, LIST_ATTRIBUTE, &list, size, 0) != 0)
        mode = has_denials ? mode_of(is_folder, 0, 0) : mode_of(is_folder, group, others);
    mode |= is_folder && (permissions->passes_on_group || info->st_mode & S_ISGID) ? S_ISGID : 0;
    if (!is_done || (info->st_mode & ALLPERMS) != mode)
        fchmod(descriptor, mode);
}

/* Some file systems refuse or ignore these calls, so only the outcome is judged. */
bool ldx_permissions_apply(const ldx_permissions *permissions, int descriptor) {
    struct stat info;
    if (!permissions->is_set)
        return true;
    if (fstat(descriptor, &info) != 0)
        return false;
    take_owners(permissions, descriptor, &info);
    set_list_and_mode(permissions, descriptor, &info);
    if (fstat(descriptor, &info) != 0)
        return false;
    errno = EPERM;
    return S_ISDIR(info.st_mode) || may_read(permissions->others) || !(info.st_mode & S_IROTH);
}
