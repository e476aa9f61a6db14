/* Folders in a bucket. One exists while some key starts with its name and a slash. */
#include "store/object/client.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

typedef struct listing {
    ldx_object_store *store;
    const char *folder;
    const char *prefix;
    const char *start; /* as in ldx_object_request */
    bool is_deep;      /* it gives the keys at any depth, and no folders */
    bool is_strict;    /* see ldx_store_list_all */
    bool has_keys;
    json_t *folders; /* those visited, as keys; NULL before the first */
    ldx_entry_fn visit;
    void *payload;
    char token[LDX_OBJECT_TOKEN_SIZE], next_token[LDX_OBJECT_TOKEN_SIZE];
    ldx_http_reply reply;
} listing;

static listing *open_listing(ldx_context *ctx, ldx_store *store, const char *folder) {
    const char *key = ldx_object_key(folder);
    listing *self = ldx_alloc_zeroed(ctx, 1, sizeof *self + strlen(key) + 2);
    if (!self)
        return NULL;
    self->store = (ldx_object_store *)store;
    self->folder = folder;
    self->prefix = (char *)(self + 1);
    *stpcpy((char *)(self + 1), key) = *key && !ldx_ends_with(key, "/") ? '/' : '\0';
    return self;
}

static void close_listing(listing *self) {
    json_decref(self->folders);
    ldx_http_reply_release(&self->reply);
    ldx_free(self);
}

/* Gives `on_key` the listing and each whole key of the next page. */
static ldx_status visit_page(ldx_context *ctx, listing *self, const char *most_keys,
                             ldx_entry_fn on_key) {
    ldx_object_store *store = self->store;
    ldx_object_request request = {.action = LDX_OBJECT_LIST,
                                  .path = self->folder,
                                  .prefix = self->prefix,
                                  .start = self->start,
                                  .delimiter = self->is_deep ? NULL : "/",
                                  .most_keys = most_keys,
                                  .token = self->token[0] ? self->token : NULL};
    LDX_TRY(ldx_object_send(ctx, store, &request, &self->reply));
    LDX_TRY(store->cloud->read_page(ctx, &store->http, self->folder,
                                    ldx_buffer_bytes(&self->reply.body), on_key, self,
                                    self->next_token));
    if (self->token[0] && strcmp(self->token, self->next_token) == 0)
        return ldx_object_fail_malformed(ctx, self->folder, "token for its next page");
    memcpy(self->token, self->next_token, sizeof self->token);
    return LDX_OK;
}

/* Closes the listing. */
static ldx_status visit_pages(ldx_context *ctx, listing *self, ldx_entry_fn on_key) {
    ldx_status status;
    do
        status = visit_page(ctx, self, "1000", on_key);
    while (status == LDX_OK && self->token[0]);
    close_listing(self);
    return status;
}

static ldx_status refuse_content(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *self = payload;
    if (entry->size == 0)
        return LDX_OK;
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "%s holds the key '%s', which has '//', '/./' or '/../' in it, so its rows "
                    "would be missed; rename it or remove it",
                    self->folder, entry->name);
}

/* Tools that join paths carelessly leave empty markers under such a prefix, which do no harm. */
static ldx_status check_unnamed_folder(ldx_context *ctx, const listing *outer, const char *prefix) {
    listing *self = open_listing(ctx, &outer->store->base, outer->folder);
    if (!self)
        return LDX_NO_MEMORY;
    self->prefix = prefix;
    self->is_deep = true;
    return visit_pages(ctx, self, refuse_content);
}

static bool is_file_name(const char *name) {
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* A folder whose keys cross the end of a page may be named on the next one too. */
static ldx_status visit_once(ldx_context *ctx, listing *self, const ldx_entry *entry) {
    if (entry->is_folder) {
        if (json_object_get(self->folders, entry->name))
            return LDX_OK;
        if (!self->folders)
            self->folders = json_object();
        if (json_object_set_new_nocheck(self->folders, entry->name, json_true()) != 0)
            return ldx_fail_no_memory(ctx);
    }
    return self->visit(ctx, self->payload, entry);
}

static ldx_status visit_by_name(ldx_context *ctx, void *payload, const ldx_entry *found) {
    listing *self = payload;
    if (!ldx_starts_with(found->name, self->prefix))
        return ldx_object_fail_malformed(ctx, self->folder, "entry");
    char *name = ldx_strdup(ctx, found->name + strlen(self->prefix));
    if (!name)
        return LDX_NO_MEMORY;
    bool is_prefix = found->is_folder && ldx_ends_with(name, "/");
    if (is_prefix)
        name[strlen(name) - 1] = '\0';
    ldx_entry entry = *found;
    entry.name = name;
    /* Left out: the marker that some tools put for a folder, and names no file can have. */
    ldx_status status = LDX_OK;
    if (is_file_name(name))
        status = visit_once(ctx, self, &entry);
    else if (is_prefix && self->is_strict)
        status = check_unnamed_folder(ctx, self, found->name);
    ldx_free(name);
    return status;
}

static ldx_status note_key(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    (void)ctx, (void)entry;
    ((listing *)payload)->has_keys = true;
    return LDX_OK;
}

/* A page can be empty although more follow, as when the server has met only deleted keys. */
static ldx_status find_any_key(ldx_context *ctx, listing *self) {
    ldx_status status;
    do
        status = visit_page(ctx, self, self->token[0] ? "1000" : "1", note_key);
    while (status == LDX_OK && self->token[0] && !self->has_keys);
    return self->has_keys ? LDX_OK : status;
}

static ldx_status list(ldx_context *ctx, ldx_store *store, const char *folder, bool is_strict,
                       ldx_entry_fn visit, void *payload) {
    listing *self = open_listing(ctx, store, folder);
    if (!self)
        return LDX_NO_MEMORY;
    self->is_strict = is_strict;
    self->visit = visit;
    self->payload = payload;
    return visit_pages(ctx, self, visit_by_name);
}

ldx_status ldx_object_list(ldx_context *ctx, ldx_store *store, const char *folder,
                           ldx_entry_fn visit, void *payload) {
    return list(ctx, store, folder, false, visit, payload);
}

ldx_status ldx_object_list_from(ldx_context *ctx, ldx_store *store, const char *folder,
                                const char *start, ldx_entry_fn visit, void *payload) {
    char *path = ldx_format(ctx, "%s/%s", folder, start);
    listing *self = path ? open_listing(ctx, store, folder) : NULL;
    ldx_status status = LDX_NO_MEMORY;
    if (self) {
        self->start = ldx_object_key(path);
        self->visit = visit;
        self->payload = payload;
        status = visit_pages(ctx, self, visit_by_name);
    }
    ldx_free(path);
    return status;
}

ldx_status ldx_object_list_all(ldx_context *ctx, ldx_store *store, const char *folder,
                               ldx_entry_fn visit, void *payload) {
    return list(ctx, store, folder, true, visit, payload);
}

/* What is known of a name, as a key and as a folder. */
typedef struct inquiry {
    listing *inside;
    bool is_likely_folder; /* so both questions go out at once */
    ldx_object_facts facts;
    int key_status; /* HTTP's */
    bool is_asked[2];
    ldx_error outcomes[2];
} inquiry;

enum { AS_KEY, AS_FOLDER };

static ldx_status ask(ldx_context *ctx, void *payload, size_t way, size_t worker) {
    (void)worker;
    inquiry *self = payload;
    if (!self->is_asked[way]) {
        listing *inside = self->inside;
        ldx_status status = way == AS_KEY ? ldx_object_inspect(ctx, inside->store, inside->folder,
                                                               &self->key_status, &self->facts)
                                          : find_any_key(ctx, inside);
        self->is_asked[way] = true;
        self->outcomes[way] = ctx->error;
        self->outcomes[way].status = status;
    }
    return LDX_OK;
}

static ldx_status answer(ldx_context *ctx, inquiry *self, size_t way) {
    LDX_TRY(ask(ctx, self, way, 0));
    const ldx_error *outcome = &self->outcomes[way];
    return outcome->status == LDX_OK
               ? LDX_OK
               : ldx_fail(ctx, (ldx_status)outcome->status, "%s", outcome->message);
}

static ldx_status stat_key(ldx_context *ctx, inquiry *self, ldx_entry *entry) {
    LDX_TRY(answer(ctx, self, AS_KEY));
    *entry = self->facts.entry;
    return self->facts.has_size_and_time
               ? LDX_OK
               : ldx_object_fail_malformed(ctx, self->inside->folder, "size or time");
}

static ldx_status stat_key_or_folder(ldx_context *ctx, inquiry *self, ldx_entry *entry) {
    const char *path = self->inside->folder;
    bool is_bucket = !self->inside->prefix[0];
    if (!is_bucket && self->is_likely_folder)
        LDX_TRY(ldx_parallel_waits(ctx, 2, ask, self));
    ldx_status status = is_bucket ? LDX_NOT_FOUND : stat_key(ctx, self, entry);
    /* Some tools mark a folder with an empty key of its name. */
    if (status == LDX_OK && entry->size == 0 && !entry->is_folder) {
        status = answer(ctx, self, AS_FOLDER);
        entry->is_folder = self->inside->has_keys;
        return self->inside->reply.status == LDX_HTTP_FORBIDDEN ? LDX_OK : status;
    }
    /* A policy for a folder's keys forbids the folder's own name. And since the reply to a HEAD
     * has no body, it takes the listing to tell what is wrong with the credentials. */
    if (status != LDX_NOT_FOUND && self->key_status != LDX_HTTP_FORBIDDEN &&
        self->key_status != LDX_HTTP_BAD_REQUEST)
        return status;
    LDX_TRY(answer(ctx, self, AS_FOLDER));
    *entry = (ldx_entry){path, .is_folder = true};
    if (self->inside->has_keys || is_bucket)
        return LDX_OK;
    return status == LDX_NOT_FOUND
               ? ldx_fail(ctx, status, "cannot find %s", path)
               : ldx_fail(ctx, status, "the credentials are not allowed to read %s", path);
}

static ldx_status inquire(ldx_context *ctx, ldx_store *store, const char *path,
                          bool is_likely_folder, ldx_entry *entry) {
    inquiry self = {open_listing(ctx, store, path), is_likely_folder};
    if (!self.inside)
        return LDX_NO_MEMORY;
    ldx_status status = stat_key_or_folder(ctx, &self, entry);
    close_listing(self.inside);
    return status;
}

/* A name without an extension is seldom a file. */
ldx_status ldx_object_stat(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry) {
    return inquire(ctx, store, path, !strchr(basename(path), '.'), entry);
}

ldx_status ldx_object_stat_likely_folder(ldx_context *ctx, ldx_store *store, const char *path,
                                         ldx_entry *entry) {
    return inquire(ctx, store, path, true, entry);
}
