/* Folders on S3. One exists while some key starts with its name and a slash. */
#include "store/s3/client.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/s3/xml.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool parse_size(const char *text, uint64_t *size) {
    char *end;
    *size = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end;
}

static bool parse_file(ldx_bytes xml, ldx_entry *entry) {
    char text[64];
    time_t modified;
    if (!ldx_xml_text(xml, "Size", text, sizeof text) || !parse_size(text, &entry->size) ||
        !ldx_xml_text(xml, "LastModified", text, sizeof text) ||
        !ldx_xml_parse_time(text, &modified))
        return false;
    entry->modified_nanos = ldx_s3_nanos_of(modified);
    char tag[LDX_S3_TAG_SIZE];
    entry->tag = ldx_xml_text(xml, "ETag", tag, sizeof tag) ? ldx_http_hash_tag(tag) : 0;
    return true;
}

static bool is_file_name(const char *name) {
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static ldx_status visit_entries(ldx_context *ctx, ldx_bytes xml, const char *prefix, bool is_folder,
                                ldx_entry_fn visit, void *payload) {
    for (ldx_bytes item; ldx_xml_next(&xml, is_folder ? "CommonPrefixes" : "Contents", &item);) {
        char key[LDX_S3_KEY_SIZE];
        ldx_entry entry = {.is_folder = is_folder};
        if (!ldx_xml_text(item, is_folder ? "Prefix" : "Key", key, sizeof key) ||
            !ldx_starts_with(key, prefix) || (!is_folder && !parse_file(item, &entry)))
            return ldx_s3_fail_malformed(ctx, prefix, "entry");
        char *name = key + strlen(prefix);
        if (is_folder && ldx_ends_with(name, "/"))
            name[strlen(name) - 1] = '\0';
        entry.name = name;
        /* Left out: the marker that some tools put for a folder, and names no file can have. */
        if (is_file_name(name))
            LDX_TRY(visit(ctx, payload, &entry));
    }
    return LDX_OK;
}

/* Gives the page's content, and the token of the next. */
static ldx_status open_page(ldx_context *ctx, ldx_bytes xml, const char *prefix, ldx_bytes *page,
                            char token[LDX_S3_TOKEN_SIZE]) {
    char is_truncated[8];
    *token = '\0';
    if (!ldx_xml_next(&xml, "ListBucketResult", page) ||
        !ldx_xml_text(*page, "IsTruncated", is_truncated, sizeof is_truncated))
        return ldx_s3_fail_malformed(ctx, prefix, "listing");
    if (strcmp(is_truncated, "false") != 0 &&
        (!ldx_xml_text(*page, "NextContinuationToken", token, LDX_S3_TOKEN_SIZE) || !*token))
        return ldx_s3_fail_malformed(ctx, prefix, "token for its next page");
    return LDX_OK;
}

ldx_status ldx_s3_parse_page(ldx_context *ctx, ldx_bytes xml, const char *prefix,
                             ldx_entry_fn visit, void *payload, char token[LDX_S3_TOKEN_SIZE]) {
    ldx_bytes page = {0};
    LDX_TRY(open_page(ctx, xml, prefix, &page, token));
    LDX_TRY(visit_entries(ctx, page, prefix, false, visit, payload));
    return visit_entries(ctx, page, prefix, true, visit, payload);
}

typedef struct listing {
    ldx_s3_store *store;
    const char *folder;
    char *prefix;
    bool is_deep;   /* it gives the keys at any depth, and no folders */
    bool is_strict; /* see ldx_store_list_all */
    char token[LDX_S3_TOKEN_SIZE], next_token[LDX_S3_TOKEN_SIZE];
    ldx_http_reply reply;
} listing;

static listing *open_listing(ldx_context *ctx, ldx_store *store, const char *folder) {
    const char *key = ldx_s3_key(folder);
    listing *self = ldx_alloc_zeroed(ctx, 1, sizeof *self + strlen(key) + 2);
    if (!self)
        return NULL;
    self->store = (ldx_s3_store *)store;
    self->folder = folder;
    self->prefix = (char *)(self + 1);
    *stpcpy(self->prefix, key) = *key && !ldx_ends_with(key, "/") ? '/' : '\0';
    return self;
}

static void close_listing(listing *self) {
    ldx_http_reply_release(&self->reply);
    ldx_free(self);
}

static ldx_status fetch_page(ldx_context *ctx, listing *self, const char *most_keys) {
    ldx_s3_request request = {
        self->folder,
        true,
        {"GET", .query = {{"list-type", "2"},
                          {"prefix", self->prefix},
                          {"delimiter", self->is_deep ? NULL : "/"},
                          {"max-keys", most_keys},
                          {"continuation-token", self->token[0] ? self->token : NULL}}}};
    return ldx_s3_send(ctx, self->store, &request, &self->reply);
}

static ldx_status turn_page(ldx_context *ctx, listing *self) {
    if (self->token[0] && strcmp(self->token, self->next_token) == 0)
        return ldx_s3_fail_malformed(ctx, self->folder, "token for its next page");
    memcpy(self->token, self->next_token, sizeof self->token);
    return LDX_OK;
}

static ldx_status refuse_content(ldx_context *ctx, const listing *self, ldx_bytes page) {
    for (ldx_bytes item; ldx_xml_next(&page, "Contents", &item);) {
        char key[LDX_S3_KEY_SIZE];
        ldx_entry entry = {0};
        if (!ldx_xml_text(item, "Key", key, sizeof key) || !parse_file(item, &entry))
            return ldx_s3_fail_malformed(ctx, self->folder, "entry");
        if (entry.size > 0)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "%s holds the key '%s', which has '//', '/./' or '/../' in it, so its "
                            "rows would be missed; rename it or remove it",
                            self->folder, key);
    }
    return LDX_OK;
}

/* Tools that join paths carelessly leave empty markers under such a prefix, which do no harm. */
static ldx_status check_unnamed_folder(ldx_context *ctx, const listing *outer, char *prefix) {
    listing *self = open_listing(ctx, &outer->store->base, outer->folder);
    if (!self)
        return LDX_NO_MEMORY;
    self->prefix = prefix;
    self->is_deep = true;
    ldx_status status;
    do {
        ldx_bytes page = {0};
        status = fetch_page(ctx, self, "1000");
        if (status == LDX_OK)
            status = open_page(ctx, ldx_buffer_bytes(&self->reply.body), prefix, &page,
                               self->next_token);
        if (status == LDX_OK)
            status = refuse_content(ctx, self, page);
        if (status == LDX_OK)
            status = turn_page(ctx, self);
    } while (status == LDX_OK && self->token[0]);
    close_listing(self);
    return status;
}

static ldx_status check_unnamed_folders(ldx_context *ctx, const listing *self) {
    ldx_bytes xml = ldx_buffer_bytes(&self->reply.body);
    for (ldx_bytes item; ldx_xml_next(&xml, "CommonPrefixes", &item);) {
        char prefix[LDX_S3_KEY_SIZE];
        if (!ldx_xml_text(item, "Prefix", prefix, sizeof prefix) ||
            !ldx_starts_with(prefix, self->prefix))
            continue;
        const char *name = prefix + strlen(self->prefix);
        if (strcmp(name, "/") == 0 || strcmp(name, "./") == 0 || strcmp(name, "../") == 0)
            LDX_TRY(check_unnamed_folder(ctx, self, prefix));
    }
    return LDX_OK;
}

static ldx_status visit_pages(ldx_context *ctx, listing *self, ldx_entry_fn visit, void *payload) {
    do {
        LDX_TRY(fetch_page(ctx, self, "1000"));
        LDX_TRY(ldx_s3_parse_page(ctx, ldx_buffer_bytes(&self->reply.body), self->prefix, visit,
                                  payload, self->next_token));
        if (self->is_strict)
            LDX_TRY(check_unnamed_folders(ctx, self));
        LDX_TRY(turn_page(ctx, self));
    } while (self->token[0]);
    return LDX_OK;
}

/* A page can be empty although more follow, as when the server has met only deleted keys. */
static ldx_status find_any_key(ldx_context *ctx, listing *self, bool *found) {
    do {
        LDX_TRY(fetch_page(ctx, self, self->token[0] ? "1000" : "1"));
        ldx_bytes page = ldx_buffer_bytes(&self->reply.body);
        *found = ldx_xml_has(page, "Contents") || ldx_xml_has(page, "CommonPrefixes");
        if (*found)
            return LDX_OK;
        LDX_TRY(open_page(ctx, page, self->prefix, &page, self->next_token));
        LDX_TRY(turn_page(ctx, self));
    } while (self->token[0]);
    return LDX_OK;
}

static ldx_status list(ldx_context *ctx, ldx_store *store, const char *folder, bool is_strict,
                       ldx_entry_fn visit, void *payload) {
    listing *self = open_listing(ctx, store, folder);
    if (!self)
        return LDX_NO_MEMORY;
    self->is_strict = is_strict;
    ldx_status status = visit_pages(ctx, self, visit, payload);
    close_listing(self);
    return status;
}

ldx_status ldx_s3_list(ldx_context *ctx, ldx_store *store, const char *folder, ldx_entry_fn visit,
                       void *payload) {
    return list(ctx, store, folder, false, visit, payload);
}

ldx_status ldx_s3_list_all(ldx_context *ctx, ldx_store *store, const char *folder,
                           ldx_entry_fn visit, void *payload) {
    return list(ctx, store, folder, true, visit, payload);
}

/* What is known of a name, as a key and as a folder. */
typedef struct inquiry {
    listing *inside;
    ldx_http_reply head;
    bool has_keys_inside;
    bool is_asked[2];
    ldx_error outcomes[2];
} inquiry;

enum { AS_KEY, AS_FOLDER };

static ldx_status ask(ldx_context *ctx, void *payload, size_t way, size_t worker) {
    (void)worker;
    inquiry *self = payload;
    if (!self->is_asked[way]) {
        ldx_s3_request head = {self->inside->folder, .message = {"HEAD"}};
        ldx_status status = way == AS_KEY
                                ? ldx_s3_send(ctx, self->inside->store, &head, &self->head)
                                : find_any_key(ctx, self->inside, &self->has_keys_inside);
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
    const char *path = self->inside->folder;
    time_t modified = self->inside->store->http.libraries->curl_getdate(
        ldx_http_header(&self->head, "last-modified"), NULL);
    *entry = (ldx_entry){.name = path,
                         .modified_nanos = ldx_s3_nanos_of(modified),
                         .tag = ldx_http_tag(&self->head)};
    if (modified < 0 || !parse_size(ldx_http_header(&self->head, "content-length"), &entry->size))
        return ldx_s3_fail_malformed(ctx, path, "size or time");
    return LDX_OK;
}

static ldx_status stat_key_or_folder(ldx_context *ctx, inquiry *self, ldx_entry *entry) {
    const char *path = self->inside->folder;
    bool is_bucket = !self->inside->prefix[0];
    /* A name without an extension is seldom a file, so both questions go out at once. */
    if (!is_bucket && !strchr(basename(path), '.'))
        LDX_TRY(ldx_parallel_waits(ctx, 2, ask, self));
    ldx_status status = is_bucket ? LDX_NOT_FOUND : stat_key(ctx, self, entry);
    /* Some tools mark a folder with an empty key of its name. */
    if (status == LDX_OK && entry->size == 0) {
        status = answer(ctx, self, AS_FOLDER);
        entry->is_folder = self->has_keys_inside;
        return self->inside->reply.status == LDX_HTTP_FORBIDDEN ? LDX_OK : status;
    }
    /* A policy for a folder's keys forbids the folder's own name. And since the reply to a HEAD
     * has no body, it takes the listing to tell what is wrong with the credentials. */
    if (status != LDX_NOT_FOUND && self->head.status != LDX_HTTP_FORBIDDEN &&
        self->head.status != LDX_HTTP_BAD_REQUEST)
        return status;
    LDX_TRY(answer(ctx, self, AS_FOLDER));
    *entry = (ldx_entry){path, .is_folder = true};
    if (self->has_keys_inside || is_bucket)
        return LDX_OK;
    return status == LDX_NOT_FOUND
               ? ldx_fail(ctx, status, "cannot find %s", path)
               : ldx_fail(ctx, status, "the credentials are not allowed to read %s", path);
}

ldx_status ldx_s3_stat(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry) {
    inquiry self = {open_listing(ctx, store, path)};
    if (!self.inside)
        return LDX_NO_MEMORY;
    ldx_status status = stat_key_or_folder(ctx, &self, entry);
    ldx_http_reply_release(&self.head);
    close_listing(self.inside);
    return status;
}
