/* The variant cache: the model's results by key, kept in SQLite across runs. Any number of jobs may
 * share a cache, and a kill loses only the last few seconds. A cache that fails gets a warning and
 * is dropped, since the work can be done without it. Every function takes NULL for no cache. */
#ifndef RT_KIT_CACHE_H
#define RT_KIT_CACHE_H

#include "formats/digest.h"
#include "rt/observer.h"

typedef struct variant_cache variant_cache;

/* Makes the folder if need be. With no folder, the cache is a temporary file. */
rt_status variant_cache_open(const char *folder, int64_t most_bytes, const rt_observer *observer,
                             variant_cache **opened, rt_error *error);
void variant_cache_close(variant_cache *cache);

bool variant_cache_find(variant_cache *cache, const digest *key, void *value, size_t size);
void variant_cache_put(variant_cache *cache, const digest *key, const void *value, size_t size);

/* Writes the pending entries, unless they are few and the last write was a moment ago. */
void variant_cache_flush(variant_cache *cache);

#endif
