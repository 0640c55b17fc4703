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
enum { PATIENCE_MS = 60000, MOST_PENDING = 4 << 20, SMALLEST = 1 << 20 };

/* The journal is SQLite's usual one: a write-ahead log does not work across a cluster's nodes. An
 * entry's age is a row of its own, so that a hit does not rewrite the value. */
static const char schema[] =
    "PRAGMA trusted_schema = OFF; PRAGMA auto_vacuum = FULL;"
    "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB);"
    "CREATE TABLE IF NOT EXISTS uses (turn INTEGER PRIMARY KEY, key BLOB UNIQUE);";

enum { FIND, KEEP, TOUCH, MEASURE, STATEMENT_COUNT };
static const char *const texts[STATEMENT_COUNT] = {
    [FIND] = "SELECT checksum, value FROM entries WHERE key = ?1",
    [KEEP] = "INSERT OR REPLACE INTO entries VALUES (?1, ?2, ?3)",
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

struct result_cache {
    char path[PATH_MAX];
    const rt_observer *observer;
    int64_t most_bytes;
    sqlite3 *database; /* NULL once it has failed */
    sqlite3_stmt *statements[STATEMENT_COUNT];
    buffer pending;
    double written_at; /* 0 before the first write */
    uint64_t hits, misses;
};

static void disconnect(result_cache *kept) {
    for (int32_t i = 0; i < STATEMENT_COUNT; i++) {
        sqlite3_finalize(kept->statements[i]);
        kept->statements[i] = NULL;
    }
    sqlite3_close(kept->database);
    kept->database = NULL;
}

static bool holds(result_cache *kept, int result) {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) {
        return true;
    }
    rt_say(kept->observer, RT_WARNING, "%.1500s: %s; going on without the cache%s", kept->path,
           sqlite3_errmsg(kept->database),
           result == SQLITE_CORRUPT || result == SQLITE_NOTADB ? ", which you may delete" : "");
    disconnect(kept);
    return false;
}

static bool execute(result_cache *kept, const char *text) {
    return holds(kept, sqlite3_exec(kept->database, text, NULL, NULL, NULL));
}

static rt_status make_folder(const char *folder, char path[PATH_MAX], rt_error *error) {
    /* SQLite would take a name such as "file:x" for an address. */
    if (snprintf(path, PATH_MAX, "%s%s/" FILE_NAME, folder[0] == '/' ? "" : "./", folder) >=
        PATH_MAX) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%.200s: the cache's path is too long", folder);
    }
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        struct stat facts;
        const int reason = mkdir(path, 0777) == 0 || errno == EEXIST ? ENOTDIR : errno;
        const bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
        *slash = '/';
        if (!is_folder) {
            return RT_FAIL(error, rt_status_of(reason), "%s: cannot make the cache's folder: %s",
                           folder, strerror(reason));
        }
    }
    return RT_OK;
}

rt_status cache_open(const char *folder, int64_t most_bytes, const rt_observer *observer,
                     result_cache **made, rt_error *error) {
    result_cache *kept = *made = calloc(1, sizeof *kept);
    if (kept == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    kept->observer = observer;
    kept->most_bytes = most_bytes;
    if (most_bytes < SMALLEST) {
        return RT_FAIL(error, RT_ERROR_INPUT, "a cache needs a size of 1MiB or more");
    }
    RT_TRY(folder != NULL ? make_folder(folder, kept->path, error) : RT_OK);
    bool is_fine = holds(kept, sqlite3_open(kept->path, &kept->database)) &&
                   holds(kept, sqlite3_busy_timeout(kept->database, PATIENCE_MS)) &&
                   execute(kept, schema);
    RT_TRY(rt_guard_input(kept->path, error));
    for (int32_t i = 0; is_fine && i < STATEMENT_COUNT; i++) {
        is_fine = holds(
            kept, sqlite3_prepare_v2(kept->database, texts[i], -1, &kept->statements[i], NULL));
    }
    return RT_OK;
}

static int64_t checksum_of(const digest *key, const void *value, size_t size) {
    return (int64_t)((hash_of(key, sizeof *key) ^ hash_of(value, size)) >> 1);
}

static int step_with(result_cache *kept, int32_t which, const digest *key) {
    sqlite3_stmt *statement = kept->statements[which];
    sqlite3_bind_blob(statement, 1, key, sizeof *key, SQLITE_STATIC);
    return sqlite3_step(statement);
}

/* A statement that is not reset keeps its lock. */
static bool finish(result_cache *kept, int32_t which) {
    return holds(kept, sqlite3_reset(kept->statements[which]));
}

bool cache_find(result_cache *kept, const digest *key, void *value, size_t size) {
    if (kept == NULL || kept->database == NULL) {
        return false;
    }
    sqlite3_stmt *statement = kept->statements[FIND];
    const void *found =
        step_with(kept, FIND, key) == SQLITE_ROW ? sqlite3_column_blob(statement, 1) : NULL;
    const bool is_whole = found != NULL && (size_t)sqlite3_column_bytes(statement, 1) == size &&
                          sqlite3_column_int64(statement, 0) == checksum_of(key, found, size);
    if (is_whole) {
        memcpy(value, found, size);
        buffer_add(&kept->pending, &(change){*key, 0}, sizeof(change));
    }
    kept->hits += is_whole;
    kept->misses += !is_whole;
    finish(kept, FIND);
    return is_whole;
}

void cache_keep(result_cache *kept, const digest *key, const void *value, size_t size) {
    if (kept != NULL && kept->database != NULL) {
        buffer_add(&kept->pending, &(change){*key, size}, sizeof(change));
        buffer_add(&kept->pending, value, size);
    }
}

static bool apply(result_cache *kept, const change *next, const void *value) {
    if (next->size > 0) {
        sqlite3_bind_int64(kept->statements[KEEP], 2, checksum_of(&next->key, value, next->size));
        sqlite3_bind_blob64(kept->statements[KEEP], 3, value, next->size, SQLITE_STATIC);
        step_with(kept, KEEP, &next->key);
        if (!finish(kept, KEEP)) {
            return false;
        }
    }
    step_with(kept, TOUCH, &next->key);
    return finish(kept, TOUCH);
}

static bool trim(result_cache *kept) {
    for (;;) {
        sqlite3_stmt *statement = kept->statements[MEASURE];
        const int64_t bytes =
            sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
        if (!finish(kept, MEASURE) || bytes <= kept->most_bytes || !execute(kept, drop_oldest)) {
            return kept->database != NULL;
        }
    }
}

static void write_pending(result_cache *kept) {
    const buffer *pending = &kept->pending;
    if (kept->database != NULL && pending->size > 0 && !pending->failed &&
        execute(kept, "BEGIN IMMEDIATE")) {
        bool is_fine = true;
        for (size_t at = 0; is_fine && at < pending->size;) {
            change next;
            memcpy(&next, pending->data + at, sizeof next);
            is_fine = apply(kept, &next, pending->data + at + sizeof next);
            at += sizeof next + next.size;
        }
        if (is_fine && trim(kept) && execute(kept, "COMMIT")) {
            kept->written_at = rt_clock_seconds();
        }
    }
    kept->pending.size = 0;
    kept->pending.failed = false;
}

void cache_settle(result_cache *kept) {
    if (kept != NULL && (kept->written_at == 0 || kept->pending.size >= MOST_PENDING ||
                         rt_clock_seconds() - kept->written_at >= 2)) {
        write_pending(kept);
    }
}

void cache_close(result_cache *kept) {
    if (kept == NULL) {
        return;
    }
    write_pending(kept);
    if (kept->path[0] != '\0' && kept->hits + kept->misses > 0) {
        rt_say(kept->observer, RT_NOTE, "the cache had %" PRIu64 " of %" PRIu64 " windows",
               kept->hits, kept->hits + kept->misses);
    }
    disconnect(kept);
    buffer_free(&kept->pending);
    free(kept);
}
