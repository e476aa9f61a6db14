#include "store/lookahead.h"

#include "base/arena.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/backend.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A listing that fills a page is left to its caller, who may stop early or keep little of it. */
enum { MOST_EXPECTED = 64, PAGE_ENTRIES = 1000, PATH_SIZE = 2048 };

typedef struct ldx_expectation {
    struct ldx_expectation *next;
    ldx_store *store;
    ldx_question question;
    bool is_put, is_answered;
    ldx_error outcome;
    ldx_entry entry;
    ldx_buffer entries; /* of ldx_entry */
    ldx_arena names;
    ldx_reader *reader;
    char path[];
} expectation;

static _Thread_local ldx_lookahead *innermost;

void ldx_lookahead_begin(const ldx_context *ctx, ldx_lookahead *scope) {
    *scope = (ldx_lookahead){.outer = innermost, .owner = ctx};
    innermost = scope;
}

static void release(expectation *self) {
    ldx_reader_close(self->reader);
    ldx_store_close(self->store);
    ldx_buffer_release(&self->entries);
    ldx_arena_release(&self->names);
    ldx_free(self);
}

static expectation *unlink_at(expectation **link) {
    expectation *self = *link;
    *link = self->next;
    return self;
}

void ldx_lookahead_end(ldx_lookahead *scope) {
    while (scope->expected)
        release(unlink_at(&scope->expected));
    innermost = scope->outer;
}

static ldx_lookahead *scope_of(const ldx_context *ctx) {
    return innermost && innermost->owner == ctx ? innermost : NULL;
}

static ldx_question plain_form(ldx_question question) {
    return question == LDX_ASK_FOLDER      ? LDX_ASK_STAT
           : question == LDX_ASK_NEXT_FILE ? LDX_ASK_FILE
                                           : question;
}

/* The link to it, or that at the end of the list. */
static expectation **find(ldx_lookahead *scope, const ldx_store *store, ldx_question question,
                          const char *path) {
    expectation **link = &scope->expected;
    while (*link && ((*link)->store != store || strcmp((*link)->path, path) != 0 ||
                     plain_form((*link)->question) != plain_form(question)))
        link = &(*link)->next;
    return link;
}

void ldx_store_expect(ldx_context *ctx, ldx_store *store, ldx_question question, const char *format,
                      ...) {
    ldx_lookahead *scope = scope_of(ctx);
    if (!scope || !ldx_store_is_remote(store))
        return;
    char path[PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(path, sizeof path, format, arguments) + 1, count = 0;
    va_end(arguments);
    for (const expectation *each = scope->expected; each; each = each->next)
        count++;
    expectation **link = find(scope, store, question, path);
    if (*link || size > sizeof path || count == MOST_EXPECTED)
        return;
    ldx_context optional = ldx_context_for_cleanup(ctx);
    if (!(*link = ldx_alloc_zeroed(&optional, 1, sizeof **link + size)))
        return;
    (*link)->store = ldx_store_retain(store);
    (*link)->question = question;
    memcpy((*link)->path, path, size);
}

void ldx_store_forget(const ldx_context *ctx, const char *root, const char *tail) {
    ldx_lookahead *scope = scope_of(ctx);
    size_t size = strlen(root);
    for (expectation **link = scope ? &scope->expected : NULL; link && *link;) {
        const char *path = (*link)->path;
        if (ldx_starts_with(path, root) && ldx_starts_with(path + size, tail))
            release(unlink_at(link));
        else
            link = &(*link)->next;
    }
}

static ldx_status keep_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    expectation *self = payload;
    if (LDX_BUFFER_COUNT(&self->entries, ldx_entry) + 1 == PAGE_ENTRIES)
        return LDX_CANCELLED;
    ldx_entry copy = *entry;
    copy.name = ldx_arena_strdup(ctx, &self->names, entry->name);
    return copy.name ? ldx_buffer_append(ctx, &self->entries, &copy, sizeof copy) : LDX_NO_MEMORY;
}

static ldx_status ask(ldx_context *ctx, expectation *self) {
    const ldx_store_backend *backend = self->store->backend;
    switch (self->question) {
    case LDX_ASK_STAT:
        return backend->stat(ctx, self->store, self->path, &self->entry);
    case LDX_ASK_FOLDER:
        return backend->stat_likely_folder(ctx, self->store, self->path, &self->entry);
    case LDX_ASK_LIST:
        return backend->list(ctx, self->store, self->path, keep_entry, self);
    case LDX_ASK_LIST_ALL:
        return backend->list_all(ctx, self->store, self->path, keep_entry, self);
    default:
        return backend->open_reader(ctx, self->store, self->path, &self->reader);
    }
}

static ldx_status put_question(ldx_context *ctx, void *questions, size_t item, size_t worker) {
    (void)worker;
    expectation *self = ((expectation **)questions)[item];
    ldx_context aside = *ctx;
    ldx_status status = ask(&aside, self);
    self->outcome = aside.error;
    self->outcome.status = status;
    self->is_answered = status != LDX_CANCELLED && status != LDX_NO_MEMORY &&
                        (status == LDX_OK || self->question != LDX_ASK_NEXT_FILE);
    return LDX_OK;
}

static size_t collect_unput(const ldx_lookahead *scope, expectation **questions) {
    size_t count = 0;
    for (expectation *each = scope->expected; each; each = each->next)
        if (!each->is_put)
            questions[count++] = each;
    return count;
}

/* The link to the answer, or NULL. Sets `*status` and the error from it. */
static expectation **obtain(ldx_context *ctx, ldx_store *store, ldx_question question,
                            const char *path, ldx_status *status) {
    ldx_lookahead *scope = scope_of(ctx);
    if (!scope || !scope->expected)
        return NULL;
    expectation *questions[MOST_EXPECTED], **link = find(scope, store, question, path);
    if (!*link && collect_unput(scope, questions) > 0)
        ldx_store_expect(ctx, store, question, "%s", path);
    if (!*link)
        return NULL;
    if (!(*link)->is_put) {
        size_t count = collect_unput(scope, questions);
        for (size_t at = 0; at < count; at++)
            questions[at]->is_put = true;
        if (ldx_parallel_waits(ctx, count, put_question, (void *)questions) != LDX_OK)
            return NULL; /* the store will tell of the cancel */
    }
    if (!(*link)->is_answered) {
        release(unlink_at(link));
        return NULL;
    }
    *status = (ldx_status)(*link)->outcome.status;
    if (*status != LDX_OK)
        ctx->error = (*link)->outcome;
    return link;
}

bool ldx_lookahead_stat(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry,
                        ldx_status *status) {
    expectation **link = obtain(ctx, store, LDX_ASK_STAT, path, status);
    if (!link)
        return false;
    *entry = (*link)->entry;
    entry->name = path;
    if ((*link)->question != LDX_ASK_FOLDER)
        release(unlink_at(link));
    return true;
}

bool ldx_lookahead_list(ldx_context *ctx, ldx_store *store, ldx_question question,
                        const char *folder, ldx_entry_fn visit, void *payload, ldx_status *status) {
    expectation **link = obtain(ctx, store, question, folder, status);
    if (!link)
        return false;
    expectation *self = unlink_at(link); /* `visit` may ask in its turn */
    for (size_t at = 0; *status == LDX_OK && at < LDX_BUFFER_COUNT(&self->entries, ldx_entry); at++)
        *status = visit(ctx, payload, LDX_BUFFER_ITEMS(&self->entries, ldx_entry) + at);
    release(self);
    return true;
}

bool ldx_lookahead_open(ldx_context *ctx, ldx_store *store, const char *path, ldx_reader **reader,
                        ldx_status *status) {
    expectation **link = obtain(ctx, store, LDX_ASK_FILE, path, status);
    if (!link)
        return false;
    *reader = (*link)->reader;
    (*link)->reader = NULL;
    release(unlink_at(link));
    return true;
}
