/* Who may read a file: permissions on a local disk, and an encryption key in a cloud. A survey
 * finds what some files have in common, and a rule gives that to new files. */
#ifndef LDX_STORE_ACCESS_H
#define LDX_STORE_ACCESS_H

#include "store/permissions.h"
#include "store/store.h"

enum { LDX_KEY_NAME_SIZE = 256 };

/* Zeroed, it is left to the bucket. */
typedef struct ldx_encryption {
    char algorithm[32];
    char key[LDX_KEY_NAME_SIZE]; /* empty if the key is the server's own, which shuts nobody out */
    bool uses_bucket_key;
} ldx_encryption;

/* Starts zeroed. */
typedef struct ldx_access {
    ldx_permissions files, folders;
    bool follows_neighbours; /* a new file is like those beside it, if there are any */
    ldx_encryption encryption;
    char other_key[LDX_KEY_NAME_SIZE]; /* set if the files surveyed have several */
    bool is_sampled;                   /* from a survey of a sample */
} ldx_access;

typedef struct ldx_survey {
    ldx_bytes paths; /* each ends in NUL */
    bool is_sample;  /* they stand for more files */
    /* Where the new files go, in any store. A folder that shields them too does not count. */
    const char *destination;
    /* New folders are to be like this one, or like this file's; NULL leaves them to the umask. */
    const char *folder;
} ldx_survey;

/* The access that lets nobody read who may not read all of the files. Those that are gone, or
 * hidden from this process, are passed over. */
LDX_MUST_USE ldx_status ldx_store_survey(ldx_context *ctx, ldx_store *store,
                                         const ldx_survey *survey, ldx_access *access);
/* Whether the store has read a file that the survey of a sample would not let it expect. */
bool ldx_store_doubts(const ldx_store *store, const ldx_access *access);

/* From now on, a new file whose path starts with `prefix` takes this access. The longest prefix
 * counts, and of equal ones the newest. */
LDX_MUST_USE ldx_status ldx_store_add_rule(ldx_context *ctx, ldx_store *store, const void *owner,
                                           const char *prefix, const ldx_access *access);
void ldx_store_remove_rules(ldx_store *store, const void *owner);

/* Whether a file of this store can be more readable than `access` allows. */
bool ldx_store_can_exceed(const ldx_store *store, const ldx_access *access);
/* Gives the access to a file that is more readable than it allows. A missing file is no error. */
LDX_MUST_USE ldx_status ldx_store_restrict(ldx_context *ctx, ldx_store *store, const char *path,
                                           const ldx_access *access, bool *changed);

#endif
