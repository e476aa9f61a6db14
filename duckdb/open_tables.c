#include "open_tables.h"

#include "console.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each session has threads and a memory budget of its own. */
enum { MOST_SESSIONS = 4, MOST_TABLES = 64 };

struct kept {
    atomic_size_t references;
    ldx_session *session; /* of a session */
    ldx_table *table;     /* of a table */
    kept *owner;          /* a table's session, retained */
    size_t key_size;
    char key[];
};

/* Both lists start with the entry that was used last. */
struct open_tables {
    atomic_size_t references;
    pthread_mutex_t lock;
    kept *sessions[MOST_SESSIONS], *tables[MOST_TABLES];
};

ldx_table *kept_table(const kept *entry) { return entry->table; }

static kept *retain(kept *entry) {
    if (entry)
        atomic_fetch_add(&entry->references, 1);
    return entry;
}

void kept_release(kept *entry) {
    if (!entry || atomic_fetch_sub(&entry->references, 1) > 1)
        return;
    ldx_table_close(entry->table);
    ldx_session_close(entry->session);
    kept_release(entry->owner);
    free(entry);
}

/* An entry that is not open yet. */
static kept *new_entry(kept *owner, const char *name, const settings *given) {
    size_t size = strlen(name) + 1;
    kept *entry = calloc(1, sizeof *entry + size + given->size);
    if (!entry)
        return NULL;
    atomic_init(&entry->references, 1);
    entry->owner = retain(owner);
    entry->key_size = size + given->size;
    memcpy(entry->key, name, size);
    if (given->size > 0)
        memcpy(entry->key + size, given->text, given->size);
    return entry;
}

static bool is_same(const kept *a, const kept *b) {
    return a && a->owner == b->owner && a->key_size == b->key_size &&
           memcmp(a->key, b->key, a->key_size) == 0;
}

/* Moves the entry that is like `wanted`, or else the last one, to the front. */
static void bring_forward(kept **list, size_t count, const kept *wanted) {
    size_t at = 0;
    while (at + 1 < count && !is_same(list[at], wanted))
        at++;
    kept *entry = list[at];
    memmove(list + 1, list, at * sizeof(kept *));
    list[0] = entry;
}

static kept *find(open_tables *self, kept **list, size_t count, const kept *wanted) {
    kept *found = NULL;
    pthread_mutex_lock(&self->lock);
    for (size_t at = 0; !found && at < count; at++)
        found = is_same(list[at], wanted) ? retain(list[at]) : NULL;
    if (found)
        bring_forward(list, count, found);
    pthread_mutex_unlock(&self->lock);
    return found;
}

/* A session that has to make room takes its tables with it. */
static void keep(open_tables *self, kept **list, size_t count, kept *entry) {
    kept *dropped[1 + MOST_TABLES];
    size_t dropped_count = 1, staying = 0;
    pthread_mutex_lock(&self->lock);
    bring_forward(list, count, entry);
    dropped[0] = list[0];
    list[0] = retain(entry);
    for (size_t at = 0; at < MOST_TABLES; at++) {
        kept *table = self->tables[at];
        self->tables[at] = NULL;
        if (table && table->owner == dropped[0])
            dropped[dropped_count++] = table;
        else
            self->tables[staying++] = table;
    }
    pthread_mutex_unlock(&self->lock);
    while (dropped_count > 0)
        kept_release(dropped[--dropped_count]);
}

/* Takes over `entry`, and gives it back open or gives NULL. */
static kept *open_entry(open_tables *self, kept *entry, const settings *given, ldx_error *error) {
    ldx_options *options = settings_options(given, NULL);
    console_attach(options);
    bool is_open = !options       ? out_of_memory(error)
                   : entry->owner ? ldx_table_open(entry->owner->session, entry->key, options,
                                                   &entry->table, error) == LDX_OK
                                  : ldx_session_open(options, &entry->session, error) == LDX_OK;
    ldx_options_free(options);
    if (!is_open) {
        kept_release(entry);
        return NULL;
    }
    keep(self, entry->owner ? self->tables : self->sessions,
         entry->owner ? MOST_TABLES : MOST_SESSIONS, entry);
    return entry;
}

static kept *get_session(open_tables *self, const settings *given, ldx_error *error) {
    /* In another working folder, the same relative paths name other things. */
    char folder[PATH_MAX];
    kept *wanted = new_entry(NULL, getcwd(folder, sizeof folder) ? folder : "", given);
    if (!wanted) {
        out_of_memory(error);
        return NULL;
    }
    kept *found = find(self, self->sessions, MOST_SESSIONS, wanted);
    if (!found)
        return open_entry(self, wanted, given, error);
    kept_release(wanted);
    return found;
}

kept *open_tables_get(open_tables *tables, const settings *session, const char *uri,
                      const settings *table, ldx_error *error) {
    kept *owner = get_session(tables, session, error);
    if (!owner)
        return NULL;
    kept *wanted = new_entry(owner, uri, table);
    kept_release(owner);
    if (!wanted) {
        out_of_memory(error);
        return NULL;
    }
    /* A tag or branch may have moved, so it is opened again, and shares the last one's indexes. */
    kept *found =
        settings_get(table, "at") ? NULL : find(tables, tables->tables, MOST_TABLES, wanted);
    if (!found)
        return open_entry(tables, wanted, table, error);
    kept_release(wanted);
    if (settings_get(table, "refresh_every") ||
        ldx_table_refresh(found->table, NULL, error) == LDX_OK)
        return found;
    kept_release(found);
    return NULL;
}

open_tables *open_tables_new(void) {
    open_tables *self = calloc(1, sizeof *self);
    if (self) {
        atomic_init(&self->references, 1);
        pthread_mutex_init(&self->lock, NULL);
    }
    return self;
}

open_tables *open_tables_retain(open_tables *tables) {
    atomic_fetch_add(&tables->references, 1);
    return tables;
}

void open_tables_release(void *tables) {
    open_tables *self = tables;
    if (!self || atomic_fetch_sub(&self->references, 1) > 1)
        return;
    for (size_t at = 0; at < MOST_TABLES; at++)
        kept_release(self->tables[at]);
    for (size_t at = 0; at < MOST_SESSIONS; at++)
        kept_release(self->sessions[at]);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
