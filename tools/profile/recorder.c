#include "profile/recorder.h"

#include <math.h>
#include <stdlib.h>

/* Past this, new shapes of an op share a row. */
enum { MOST_ROWS = 2048 };

static const char *const part_names[HOST_PARTS] = {
    [HOST_CALLER] = "caller",     [HOST_START] = "start",   [HOST_TASK] = "task",
    [HOST_ALLOCATE] = "allocate", [HOST_DIGEST] = "digest", [HOST_CLOSE] = "close",
    [HOST_LOAD] = "load",         [HOST_OPEN] = "open",     [HOST_COMPILE] = "compile",
    [HOST_PROFILE] = "profile",   [HOST_UPLOAD] = "upload", [HOST_DOWNLOAD] = "download",
    [HOST_LAUNCH] = "launch",     [HOST_WAIT] = "wait",
};

static void trace(recorder *profile, profile_span span) {
    if (profile->most_events == 0) {
        return;
    }
    const bool has_room =
        profile->dropped_events == 0 && profile->trace.count < profile->most_events;
    profile_span *kept = has_room ? LIST_PUSH(&profile->trace) : NULL;
    if (kept != NULL) {
        *kept = span;
    } else if (profile->dropped_events++ == 0 || span.begin < profile->cut_at) {
        profile->cut_at = span.begin;
    }
}

double recorder_tick(recorder *profile) {
    if (profile->is_stopped) {
        return profile->changed;
    }
    profile_span span = {
        .begin = profile->changed, .end = rt_clock_seconds(), .row = HOST_PARTS - 1};
    while (span.row > HOST_CALLER && profile->entered[span.row] == 0) {
        span.row--;
    }
    profile->rows.items[span.row].seconds += span.end - span.begin;
    profile->changed = span.end;
    trace(profile, span);
    if (profile->pending != NULL && span.row != HOST_WAIT) {
        profile_span *kept = LIST_PUSH(&profile->meanwhile);
        if (kept != NULL) {
            *kept = span;
        }
        profile->is_short_of_memory |= kept == NULL;
    }
    return span.end;
}

static void enter(profiler *hook, host_part part) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_lock(&profile->lock);
    recorder_tick(profile);
    profile->entered[part]++;
    if (!profile->is_stopped) {
        profile->rows.items[part].calls++;
    }
    pthread_mutex_unlock(&profile->lock);
}

static void leave(profiler *hook, host_part part) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_lock(&profile->lock);
    recorder_tick(profile);
    profile->entered[part]--;
    pthread_mutex_unlock(&profile->lock);
}

static void count_transfer(profiler *hook, host_part part, size_t bytes) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_lock(&profile->lock);
    if (!profile->is_stopped) {
        profile->rows.items[part].bytes[HOME_ACTIVATIONS] += (double)bytes;
    }
    pthread_mutex_unlock(&profile->lock);
}

static void count_task(profiler *hook, const char *task, const rt_work *work, rt_status status) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_lock(&profile->lock);
    if (!profile->is_stopped) {
        profile->task = task;
        profile->has_failed_task |= status != RT_OK;
        profile->task_flops += work->flops;
        profile->task_weight_bytes += work->weight_bytes;
        profile->task_cache_bytes += work->cache_bytes;
    }
    pthread_mutex_unlock(&profile->lock);
}

static bool adopt(profiler *hook, const char *name, const rt_backend *backend,
                  const rt_device_request *request, const rt_device_info *info) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_lock(&profile->lock);
    const bool is_wanted = !profile->is_stopped;
    if (is_wanted) {
        profile->backend_name = name;
        profile->backend = backend;
        profile->request = *request;
        profile->info = *info;
    }
    pthread_mutex_unlock(&profile->lock);
    return is_wanted;
}

static void destroy(profiler *hook) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_destroy(&profile->lock);
    free(profile->rows.items);
    free(profile->meanwhile.items);
    free(profile->trace.items);
    free(profile);
}

recorder *recorder_create(double since, uint64_t most_events) {
    recorder *profile = calloc(1, sizeof *profile);
    if (profile == NULL) {
        return NULL;
    }
    profile->hook = (profiler){.adopt = adopt,
                               .destroy = destroy,
                               .enter = enter,
                               .leave = leave,
                               .count_transfer = count_transfer,
                               .count_task = count_task};
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&profile->lock, &kind);
    pthread_mutexattr_destroy(&kind);
    for (int32_t part = 0; part < HOST_PARTS; part++) {
        profile_row *row = LIST_PUSH(&profile->rows);
        if (row == NULL) {
            destroy(&profile->hook);
            return NULL;
        }
        row->label.category =
            part == HOST_UPLOAD || part == HOST_DOWNLOAD ? OP_COPY : CATEGORY_HOST;
        snprintf(row->label.op, sizeof row->label.op, "%s", part_names[part]);
    }
    profile->most_events = most_events;
    profile->began = profile->changed = since > 0 ? since : rt_clock_seconds();
    if (since > 0) {
        profile->rows.items[HOST_START].calls = 1;
        profile->entered[HOST_START] = 1;
        leave(&profile->hook, HOST_START);
    }
    return profile;
}

static uint32_t hash_of(const row_label *label) {
    uint32_t hash = 0;
    for (const char *at = label->shape; *at != '\0'; at++) {
        hash = (hash * 31 + (unsigned char)*at) & 0xFFFFFFU;
    }
    return hash;
}

static bool find_row(const recorder *profile, const row_label *label, uint32_t *row) {
    const uint32_t hash = hash_of(label);
    for (*row = HOST_PARTS; *row < profile->rows.count; ++*row) {
        const profile_row *known = &profile->rows.items[*row];
        if (known->hash == hash && known->label.precision == label->precision &&
            known->label.category == label->category && strcmp(known->label.op, label->op) == 0 &&
            strcmp(known->label.shape, label->shape) == 0) {
            return true;
        }
    }
    return false;
}

rt_status recorder_row(recorder *profile, const row_label *label, uint32_t *row, rt_error *error) {
    if (find_row(profile, label, row)) {
        return RT_OK;
    }
    row_label key = *label;
    if (profile->rows.count >= MOST_ROWS) {
        snprintf(key.shape, sizeof key.shape, "other");
        if (find_row(profile, &key, row)) {
            return RT_OK;
        }
    }
    profile_row *entry = LIST_PUSH(&profile->rows);
    if (entry == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    entry->label = key;
    entry->hash = hash_of(&key);
    return RT_OK;
}

void recorder_count_step(recorder *profile, uint32_t row, const op_cost *cost, double begin,
                         double seconds) {
    profile_row *entry = &profile->rows.items[row];
    const double bytes = op_cost_bytes(cost);
    entry->calls++;
    entry->seconds += seconds;
    entry->flops += cost->flops;
    for (int32_t home = 0; home < HOME_COUNT; home++) {
        entry->bytes[home] += cost->bytes[home];
    }
    const double intensity = fmax(1, cost->flops / fmax(bytes, 1));
    const int32_t band = (int32_t)fmin(2 * log2(intensity), INTENSITIES - 1);
    entry->by_intensity[band].flops += cost->flops;
    entry->by_intensity[band].bytes += bytes;
    trace(profile, (profile_span){begin, begin + seconds, (float)cost->flops, (float)bytes, row});
}

void recorder_hide(recorder *profile, double begin, double end) {
    for (size_t i = 0; i < profile->meanwhile.count; i++) {
        const profile_span *span = &profile->meanwhile.items[i];
        const double covered = fmax(0, fmin(end, span->end) - fmax(begin, span->begin));
        profile->rows.items[span->row].hidden_seconds += covered;
    }
}
