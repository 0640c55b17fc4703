/* Results by key, kept in SQLite across runs. Any number of jobs may share a cache, and a kill
 * loses only the last few seconds. A cache that fails is warned of and left, since the work can be
 * done without it. Every function takes NULL for no cache. */
#ifndef RT_KIT_CACHE_H
#define RT_KIT_CACHE_H

#include "formats/digest.h"
#include "rt/observer.h"

typedef struct result_cache result_cache;

/* Makes the folder if need be. With no folder, the cache is a temporary file. */
rt_status cache_open(const char *folder, int64_t most_bytes, const rt_observer *observer,
                     result_cache **made, rt_error *error);
void cache_close(result_cache *kept);

bool cache_find(result_cache *kept, const digest *key, void *value, size_t size);
void cache_keep(result_cache *kept, const digest *key, const void *value, size_t size);

/* Writes what has been kept, unless that is little and the last write was a moment ago. */
void cache_settle(result_cache *kept);

#endif
