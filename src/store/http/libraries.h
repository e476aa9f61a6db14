/* libcurl and libcrypto, loaded when a remote store opens. Linking them would load some thirty
 * libraries at every start, which takes longer than a local search. */
#ifndef LDX_STORE_HTTP_LIBRARIES_H
#define LDX_STORE_HTTP_LIBRARIES_H

#include "base/context.h"

#define CURL_DISABLE_TYPECHECK      /* its macros would hide the functions' names */
#define OPENSSL_SUPPRESS_DEPRECATED /* MD5's successor is refused in FIPS mode, even as a checksum \
                                     */
#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/md5.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

// clang-format off
#define LDX_CURL_FUNCTIONS(each)                                                                   \
    each(curl_global_init) each(curl_version_info) each(curl_getdate) each(curl_free)              \
    each(curl_easy_init) each(curl_easy_setopt) each(curl_easy_getinfo) each(curl_easy_perform)    \
    each(curl_easy_cleanup) each(curl_easy_strerror)                                               \
    each(curl_multi_init) each(curl_multi_setopt) each(curl_multi_add_handle)                      \
    each(curl_multi_remove_handle) each(curl_multi_perform) each(curl_multi_info_read)             \
    each(curl_multi_poll) each(curl_multi_wakeup) each(curl_multi_cleanup)                         \
    each(curl_slist_append) each(curl_slist_free_all)                                              \
    each(curl_url) each(curl_url_set) each(curl_url_get) each(curl_url_cleanup)
#define LDX_CRYPTO_FUNCTIONS(each)                                                                 \
    each(SHA256) each(HMAC) each(EVP_sha256) each(MD5) each(EVP_EncodeBlock)                       \
    each(EVP_DecodeBlock) each(SHA1) each(BIO_new_mem_buf) each(BIO_free)                          \
    each(PEM_read_bio_PrivateKey) each(EVP_PKEY_free) each(EVP_MD_CTX_new) each(EVP_MD_CTX_free)   \
    each(EVP_DigestSignInit) each(EVP_DigestSign) each(ERR_clear_error)
// clang-format on

typedef struct ldx_http_libraries {
#define LDX_POINTER_TO(function) __typeof__(function) *(function);
    LDX_CURL_FUNCTIONS(LDX_POINTER_TO)
    LDX_CRYPTO_FUNCTIONS(LDX_POINTER_TO)
#undef LDX_POINTER_TO
} ldx_http_libraries;

/* They stay loaded, as neither can be unloaded safely. */
LDX_MUST_USE ldx_status ldx_http_libraries_load(ldx_context *ctx, ldx_http_libraries *libraries);

#endif
