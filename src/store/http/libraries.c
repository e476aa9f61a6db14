#include "store/http/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define TEXT_OF(value) #value
#define LIBCRYPTO(version) "libcrypto.so." TEXT_OF(version)

typedef struct symbol {
    const char *name;
    void *pointer;
} symbol;

static ldx_status load(ldx_context *ctx, const char *name, const symbol *symbols, size_t count) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    for (size_t at = 0; at < count; at++) {
        void *function = library ? dlsym(library, symbols[at].name) : NULL;
        if (!function)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "a remote store needs %s (on Debian: apt-get install libcurl4): %s",
                            name, dlerror());
        memcpy(symbols[at].pointer, &function, sizeof function);
    }
    return LDX_OK;
}

ldx_status ldx_http_libraries_load(ldx_context *ctx, ldx_http_libraries *libraries) {
#define SYMBOL(function) {#function, &libraries->function},
    const symbol curl[] = {LDX_CURL_FUNCTIONS(SYMBOL)}, crypto[] = {LDX_CRYPTO_FUNCTIONS(SYMBOL)};
    LDX_TRY(load(ctx, "libcurl.so.4", curl, LDX_COUNT_OF(curl)));
    LDX_TRY(load(ctx, LIBCRYPTO(OPENSSL_SHLIB_VERSION), crypto, LDX_COUNT_OF(crypto)));
    /* Before libcurl 7.84, two threads must not start it at once. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static CURLcode started = CURLE_FAILED_INIT;
    pthread_mutex_lock(&lock);
    if (started != CURLE_OK)
        started = libraries->curl_global_init(CURL_GLOBAL_DEFAULT);
    CURLcode code = started;
    pthread_mutex_unlock(&lock);
    if (code != CURLE_OK)
        return ldx_fail(ctx, LDX_IO, "cannot start libcurl: %s",
                        libraries->curl_easy_strerror(code));
    return LDX_OK;
}
