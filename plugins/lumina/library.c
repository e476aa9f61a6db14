/* Finds the vendor's library and loads it. It is never unloaded, since it starts threads. */
#include "lumina.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define LIBRARY_NAME "liblumina_py.so"
#define IN_PACKAGE "lumina_data/lib/" LIBRARY_NAME

ldx_abi_status lumina_failed(ldx_abi_error *error, ldx_abi_status status, const char *step) {
    char text[sizeof error->message];
    snprintf(text, sizeof text, "%s: %.*s", step, (int)sizeof text - 1, error->message);
    return ldx_abi_fail(error, status, text);
}

static bool match(const char *folder, size_t size, const char *pattern, char path[PATH_MAX]) {
    glob_t found;
    snprintf(path, PATH_MAX, "%.*s/%s", (int)size, folder, pattern);
    bool matched = glob(path, 0, NULL, &found) == 0;
    if (matched)
        snprintf(path, PATH_MAX, "%s", found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
    return matched;
}

/* In the Python environment of which `folder` is bin or lib, or holds a package. */
static bool find_near(const char *folder, size_t size, char path[PATH_MAX]) {
    return match(folder, size, "../" IN_PACKAGE, path) ||
           match(folder, size, "../lib/python3*/*-packages/" IN_PACKAGE, path);
}

static bool find_near_file(const char *file, char path[PATH_MAX]) {
    const char *slash = file ? strrchr(file, '/') : NULL;
    return slash && find_near(file, (size_t)(slash - file), path);
}

/* Beside lakedex itself, then beside the running program by its name and behind links, then along
 * PATH. */
static bool find_package(char path[PATH_MAX]) {
    static const char inside_lakedex = 0;
    Dl_info self;
    char program[PATH_MAX];
    if ((dladdr(&inside_lakedex, &self) && find_near_file(self.dli_fname, path)) ||
        find_near_file(program_invocation_name, path) ||
        find_near_file(realpath("/proc/self/exe", program), path))
        return true;
    for (const char *folder = getenv("PATH"); folder && *folder;) {
        size_t size = strcspn(folder, ":");
        if (*folder == '/' && find_near(folder, size, path))
            return true;
        folder += size + (folder[size] == ':');
    }
    return false;
}

static bool find_library(char path[PATH_MAX]) {
    const char *given = getenv("LUMINA_LIB_PATH");
    if (!given || !*given)
        return find_package(path);
    struct stat entry;
    bool is_folder = stat(given, &entry) == 0 && S_ISDIR(entry.st_mode);
    snprintf(path, PATH_MAX, "%s%s", given, is_folder ? "/" LIBRARY_NAME : "");
    return true;
}

static bool find_function(void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static void do_nothing(void) {}

/* The library writes dozens of lines to standard output for each search, and has no option to stop
 * it. Its C++ logger takes other sinks, but falls back to printing if it has none, so it is given
 * an object whose every virtual method does nothing. */
static void silence(void *library) {
    static void (*const methods[])(void) = {do_nothing, do_nothing, do_nothing,
                                            do_nothing, do_nothing, do_nothing};
    static const void *const sink = methods;
    static atomic_flag silenced = ATOMIC_FLAG_INIT;
    void *(*logger)(void);
    void (*clear_sinks)(void *logger);
    void (*add_sink)(void *logger, const void **owner);
    if (find_function(library, "_ZN6lumina9telemetry6Logger8InstanceEv", &logger) &&
        find_function(library, "_ZN6lumina9telemetry6Logger10ClearSinksEv", &clear_sinks) &&
        find_function(library,
                      "_ZN6lumina9telemetry6Logger7AddSinkESt10unique_ptrINS0_7LogSinkESt14default_"
                      "deleteIS3_EE",
                      &add_sink) &&
        !atomic_flag_test_and_set(&silenced)) {
        clear_sinks(logger());
        add_sink(logger(), &(const void *){&sink});
    }
}

ldx_abi_status lumina_api_load(lumina_api *api, ldx_abi_error *error) {
    char path[PATH_MAX];
    bool found = find_library(path);
    void *library = found ? dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE) : NULL;
#define FIND(name) find_function(library, "lumina_" #name, &api->name)
    bool complete = library && FIND(builder_create) && FIND(builder_pretrain) &&
                    FIND(builder_insert) && FIND(builder_dump) && FIND(builder_destroy) &&
                    FIND(searcher_create) && FIND(searcher_open_stream) && FIND(searcher_search) &&
                    FIND(searcher_search_with_filter) && FIND(searcher_get_count) &&
                    FIND(searcher_destroy);
    if (complete)
        silence(library);
    else
        snprintf(error->message, sizeof error->message,
                 "the Lumina library is not available (%.500s); run `pip install lumina-data`, or "
                 "set LUMINA_LIB_PATH to " LIBRARY_NAME,
                 found ? dlerror() : "no Python environment nearby has it");
    if (library)
        dlclose(library);
    return complete ? LDX_ABI_OK : LDX_ABI_UNSUPPORTED;
}
