/* Where a user's settings come from: variables, files and commands. */
#ifndef LDX_STORE_AUTH_SOURCES_H
#define LDX_STORE_AUTH_SOURCES_H

#include "base/json.h"

/* Of a bucket, a region or a host. */
#define LDX_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._"
/* Of a storage account on Azure. */
#define LDX_ACCOUNT_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

static inline const char *ldx_either(const char *first, const char *second) {
    return first && *first ? first : second;
}

/* NULL if the option is absent or empty. */
static inline const char *ldx_option_text(const ldx_options *options, const char *key) {
    return ldx_either(ldx_options_get(options, key), NULL);
}

/* The storage option `credentials`. */
typedef enum ldx_credential_choice {
    LDX_ANY_CREDENTIALS,
    LDX_GIVEN_CREDENTIALS, /* no metadata service is asked */
    LDX_INSTANCE_CREDENTIALS,
    LDX_CONTAINER_CREDENTIALS,
    LDX_NO_CREDENTIALS
} ldx_credential_choice;

LDX_MUST_USE ldx_status ldx_choose_credentials(ldx_context *ctx, const ldx_options *options,
                                               ldx_credential_choice *choice);

static inline bool ldx_wants_machine(ldx_credential_choice choice) {
    return choice == LDX_INSTANCE_CREDENTIALS || choice == LDX_CONTAINER_CREDENTIALS;
}

/* NULL if the variable is unset or empty. */
const char *ldx_variable(const char *name);
/* Whether the text, which may be NULL, is "true" in either case. */
bool ldx_says_true(const char *text);
/* In place; gives the first character that is left. */
char *ldx_trim(char *text);

/* A local file of up to 1 MiB, as text with a NUL after it, and without a byte-order mark or blanks
 * at either end. The path may start with "~/". */
LDX_MUST_USE ldx_status ldx_read_setting_file(ldx_context *ctx, const char *path, ldx_buffer *text);
/* The same for a JSON object. No error quotes it. */
LDX_MUST_USE ldx_status ldx_read_setting_json(ldx_context *ctx, const char *path, json_t **json);
/* A member that is a text and not empty; else NULL. */
const char *ldx_text_member(const json_t *object, const char *key);

/* Runs a command, whose words are quoted as in a shell but not expanded, and gives the JSON object
 * that it prints, of up to 1 MiB. LDX_NOT_FOUND if there is no such program. */
LDX_MUST_USE ldx_status ldx_run_for_json(ldx_context *ctx, const char *command, json_t **json);

#endif
