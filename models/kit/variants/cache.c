#include "variants/cache.h"

#include "formats/buffer.h"
#include "formats/names.h"
#include "rt/guard.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The format's version is in the name, so that two releases can share a folder. */
#define FILE_NAME "variants-v1.sqlite"
enum { BUSY_TIMEOUT_MS = 60000, MOST_PENDING = 4 << 20, SMALLEST = 1 << 20 };

/* The journal is SQLite's usual one: a write-ahead log does not work across a cluster's nodes. An
 * entry's age is a row of its own, so that a hit does not rewrite the value. */
static const char schema[] =
    "PRAGMA trusted_schema = OFF; PRAGMA auto_vacuum = FULL;"
    "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB);"
    "CREATE TABLE IF NOT EXISTS uses (turn INTEGER PRIMARY KEY, key BLOB UNIQUE);";

enum { FIND, PUT, TOUCH, MEASURE, STATEMENT_COUNT };
static const char *const queries[STATEMENT_COUNT] = {
    [FIND] = "SELECT checksum, value FROM entries WHERE key = ?1",
    [PUT] = "INSERT OR REPLACE INTO entries VALUES (?1, ?2, ?3)",
    [TOUCH] = "INSERT OR REPLACE INTO uses (key) SELECT key FROM entries WHERE key = ?1",
    [MEASURE] = ("SELECT (page_count - freelist_count) * page_size * EXISTS (SELECT * FROM uses) "
                 "FROM pragma_page_count, pragma_freelist_count, pragma_page_size")};
static const char drop_oldest[] =
    "DELETE FROM entries WHERE key IN (SELECT key FROM uses ORDER BY turn LIMIT 32);"
    "DELETE FROM uses WHERE turn IN (SELECT turn FROM uses ORDER BY turn LIMIT 32)";

/* In `pending`, with its value after it. A hit has none. */
typedef struct change {
    digest key;
    size_t size;
} change;

struct variant_cache {
    char path[PATH_MAX];
    const rt_observer *observer;
    int64_t most_bytes;
    sqlite3 *database; /* NULL once it has failed */
    sqlite3_stmt *statements[STATEMENT_COUNT];
    buffer pending;
    double written_at; /* 0 before the first write */
    uint64_t hits, misses;
};

static void disconnect(variant_cache *cache) {
    for (int32_t i = 0; i < STATEMENT_COUNT; i++) {
        sqlite3_finalize(cache->statements[i]);
        cache->statements[i] = NULL;
    }
    sqlite3_close(cache->database);
    cache->database = NULL;
}

static bool succeeded(variant_cache *cache, int result) {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) {
        return true;
    }
    rt_say(cache->observer, RT_WARNING, "%.1500s: %s; going on without the variant cache%s",
           cache->path, sqlite3_errmsg(cache->database),
           result == SQLITE_CORRUPT || result == SQLITE_NOTADB ? ", which you may delete" : "");
    disconnect(cache);
    return false;
}

static bool execute(variant_cache *cache, const char *text) {
    return succeeded(cache, sqlite3_exec(cache->database, text, NULL, NULL, NULL));
}

static rt_status make_folder(const char *folder, char path[PATH_MAX], rt_error *error) {
    /* SQLite would take a name such as "file:x" for an address. */
    if (snprintf(path, PATH_MAX, "%s%s/" FILE_NAME, folder[0] == '/' ? "" : "./", folder) >=
        PATH_MAX) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%.200s: the variant cache's path is too long",
                       folder);
    }
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        struct stat facts;
        const int reason = mkdir(path, 0777) == 0 || errno == EEXIST ? ENOTDIR : errno;
        const bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
        *slash = '/';
        if (!is_folder) {
            return RT_FAIL(error, rt_status_of(reason),
                           "%s: cannot make the variant cache's folder: %s", folder,
                           strerror(reason));
        }
    }
    return RT_OK;
}

rt_status variant_cache_open(const char *folder, int64_t most_bytes, const rt_observer *observer,
                             variant_cache **opened, rt_error *error) {
    variant_cache *cache = *opened = calloc(1, sizeof *cache);
    if (cache == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    cache->observer = observer;
    cache->most_bytes = most_bytes;
    if (most_bytes < SMALLEST) {
        return RT_FAIL(error, RT_ERROR_INPUT, "a variant cache needs a size of 1MiB or more");
    }
    RT_TRY(folder != NULL ? make_folder(folder, cache->path, error) : RT_OK);
    bool is_fine = succeeded(cache, sqlite3_open(cache->path, &cache->database)) &&
                   succeeded(cache, sqlite3_busy_timeout(cache->database, BUSY_TIMEOUT_MS)) &&
                   execute(cache, schema);
    RT_TRY(rt_guard_input(cache->path, error));
    for (int32_t i = 0; is_fine && i < STATEMENT_COUNT; i++) {
        is_fine = succeeded(cache, sqlite3_prepare_v2(cache->database, queries[i], -1,
                                                      &cache->statements[i], NULL));
    }
    return RT_OK;
}

static int64_t checksum_of(const digest *key, const void *value, size_t size) {
    return (int64_t)((hash_of(key, sizeof *key) ^ hash_of(value, size)) >> 1);
}

static int step_with(variant_cache *cache, int32_t which, const digest *key) {
    sqlite3_stmt *statement = cache->statements[which];
    sqlite3_bind_blob(statement, 1, key, sizeof *key, SQLITE_STATIC);
    return sqlite3_step(statement);
}

/* A statement that is not reset keeps its lock. */
static bool finish(variant_cache *cache, int32_t which) {
    return succeeded(cache, sqlite3_reset(cache->statements[which]));
}

bool variant_cache_find(variant_cache *cache, const digest *key, void *value, size_t size) {
    if (cache == NULL || cache->database == NULL) {
        return false;
    }
    sqlite3_stmt *statement = cache->statements[FIND];
    const void *found =
        step_with(cache, FIND, key) == SQLITE_ROW ? sqlite3_column_blob(statement, 1) : NULL;
    const bool is_whole = found != NULL && (size_t)sqlite3_column_bytes(statement, 1) == size &&
                          sqlite3_column_int64(statement, 0) == checksum_of(key, found, size);
    if (is_whole) {
        memcpy(value, found, size);
        buffer_add(&cache->pending, &(change){*key, 0}, sizeof(change));
    }
    cache->hits += is_whole;
    cache->misses += !is_whole;
    finish(cache, FIND);
    return is_whole;
}

void variant_cache_put(variant_cache *cache, const digest *key, const void *value, size_t size) {
    if (cache != NULL && cache->database != NULL) {
        buffer_add(&cache->pending, &(change){*key, size}, sizeof(change));
        buffer_add(&cache->pending, value, size);
    }
}

static bool apply(variant_cache *cache, const change *next, const void *value) {
    if (next->size > 0) {
        sqlite3_bind_int64(cache->statements[PUT], 2, checksum_of(&next->key, value, next->size));
        sqlite3_bind_blob64(cache->statements[PUT], 3, value, next->size, SQLITE_STATIC);
        step_with(cache, PUT, &next->key);
        if (!finish(cache, PUT)) {
            return false;
        }
    }
    step_with(cache, TOUCH, &next->key);
    return finish(cache, TOUCH);
}

static bool trim(variant_cache *cache) {
    for (;;) {
        sqlite3_stmt *statement = cache->statements[MEASURE];
        const int64_t bytes =
            sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
        if (!finish(cache, MEASURE) || bytes <= cache->most_bytes || !execute(cache, drop_oldest)) {
            return cache->database != NULL;
        }
    }
}

static void write_pending(variant_cache *cache) {
    const buffer *pending = &cache->pending;
    if (cache->database != NULL && pending->size > 0 && !pending->failed &&
        execute(cache, "BEGIN IMMEDIATE")) {
        bool is_fine = true;
        for (size_t at = 0; is_fine && at < pending->size;) {
            change next;
            memcpy(&next, pending->data + at, sizeof next);
            is_fine = apply(cache, &next, pending->data + at + sizeof next);
            at += sizeof next + next.size;
        }
        if (is_fine && trim(cache) && execute(cache, "COMMIT")) {
            cache->written_at = rt_clock_seconds();
        }
    }
    cache->pending.size = 0;
    cache->pending.failed = false;
}

void variant_cache_flush(variant_cache *cache) {
    if (cache != NULL && (cache->written_at == 0 || cache->pending.size >= MOST_PENDING ||
                          rt_clock_seconds() - cache->written_at >= 2)) {
        write_pending(cache);
    }
}

void variant_cache_close(variant_cache *cache) {
    if (cache == NULL) {
        return;
    }
    write_pending(cache);
    if (cache->path[0] != '\0' && cache->hits + cache->misses > 0) {
        rt_say(cache->observer, RT_NOTE, "the variant cache had %" PRIu64 " of %" PRIu64 " windows",
               cache->hits, cache->hits + cache->misses);
    }
    disconnect(cache);
    buffer_free(&cache->pending);
    free(cache);
}
