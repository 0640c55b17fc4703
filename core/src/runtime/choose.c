/* Chooses a backend and opens its device. */
#include "base/suggest.h"
#include "device/device.h"
#include "runtime/runtime.h"

#include <stdlib.h>
#include <strings.h>

enum { MOST_CANDIDATES = 32 };

typedef struct candidate {
    char name[64];
    int32_t index;
    rt_device_info info;
    bool usable;
} candidate;

typedef struct choice {
    const rt_runtime *runtime;
    candidate candidates[MOST_CANDIDATES];
    size_t count;
    bool by_rank;
    char reasons[RT_MESSAGE_SIZE]; /* why each was skipped */
    rt_error last;
} choice;

static rt_device_request request_for(const rt_runtime *runtime, int32_t index) {
    return (rt_device_request){
        .size = sizeof(rt_device_request),
        .index = index,
        .threads = (int32_t)runtime_setting(runtime, &option_threads).integer,
        .config = runtime->config,
        .observer = &runtime->observer,
        .memory_limit = (uint64_t)runtime_setting(runtime, &option_memory_limit).integer,
        .is_checked = runtime->is_checking};
}

static rt_status fail_missing(const rt_runtime *runtime, rt_error *error) {
    char present[512] = "";
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        if (plugin->info.backend != NULL) {
            text_append(present, sizeof present, "%s%s", present[0] != '\0' ? ", " : "",
                        plugin->info.name);
        }
    }
    return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "it is not installed; 'rt plugins' lists %s",
                   present[0] != '\0' ? present : "no backend");
}

rt_status rt_runtime_device(const rt_runtime *runtime, const char *backend, int32_t index,
                            rt_device_info *info, rt_error *error) {
    const found_plugin *plugin = plugins_find(runtime, backend);
    if (plugin == NULL || plugin->info.backend == NULL) {
        return fail_missing(runtime, error);
    }
    const rt_device_request request = request_for(runtime, index);
    rt_device_info found = {.size = sizeof found};
    RT_TRY(plugin->backend.describe(&request, &found, error));
    device_add_implied_precisions(&found);
    sized_copy(info, &found);
    return RT_OK;
}

static void skip(choice *state, candidate *entry) {
    entry->usable = false;
    text_append(state->reasons, sizeof state->reasons, "%s%s: %s",
                state->reasons[0] != '\0' ? ". " : "", entry->name, state->last.message);
}

static void skip_software(choice *state, candidate *entry) {
    rt_error_set(&state->last, RT_ERROR_UNAVAILABLE, "%s is a software device", entry->info.name);
    skip(state, entry);
}

/* The first of the best rank. */
static rt_status find_best_device(const rt_runtime *runtime, candidate *entry, rt_error *error) {
    RT_TRY(rt_runtime_device(runtime, entry->name, 0, &entry->info, error));
    rt_device_info next = {.size = sizeof next};
    for (int32_t index = 1; index < RT_MOST_LANES &&
                            rt_runtime_device(runtime, entry->name, index, &next, error) == RT_OK;
         index++) {
        if (next.rank > entry->info.rank) {
            entry->index = index;
            entry->info = next;
        }
    }
    return RT_OK;
}

/* By number, or else the first whose name holds the text. */
static rt_status find_device(const rt_runtime *runtime, candidate *entry, rt_error *error) {
    enum { MOST_DIGITS = 9, MOST_DEVICES = 1024 };
    const char *wanted = runtime_setting(runtime, &option_device).text;
    if (strcasecmp(wanted, "all") == 0) {
        return find_best_device(runtime, entry, error);
    }
    const size_t digits = strspn(wanted, "0123456789");
    if (wanted[digits] == '\0' && digits <= MOST_DIGITS) {
        entry->index = (int32_t)strtol(wanted, NULL, 10);
        return rt_runtime_device(runtime, entry->name, entry->index, &entry->info, error);
    }
    char present[512] = "";
    for (entry->index = 0; entry->index < MOST_DEVICES; entry->index++) {
        const rt_status status =
            rt_runtime_device(runtime, entry->name, entry->index, &entry->info, error);
        if (status != RT_OK && entry->index > 0) {
            break;
        }
        if (status != RT_OK || strcasestr(entry->info.name, wanted) != NULL) {
            return status;
        }
        text_append(present, sizeof present, "%s%s", entry->index > 0 ? ", " : "",
                    entry->info.name);
    }
    return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "no device has '%.100s' in its name; there is %s",
                   wanted, present);
}

/* The variable by which Slurm says that this job has GPUs, or NULL. */
static const char *slurm_gpu_variable(void) {
    const char *count = getenv("SLURM_GPUS_ON_NODE");
    if (count != NULL) {
        return strtol(count, NULL, 10) > 0 ? "SLURM_GPUS_ON_NODE" : NULL;
    }
    static const char *const lists[] = {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *list = getenv(lists[i]);
        if (list != NULL && list[0] != '\0') {
            return lists[i];
        }
    }
    return NULL;
}

/* A job that was given GPUs would hold them idle on the processor, until its time ran out. */
static void keep_to_gpus(choice *state) {
    const char *variable = slurm_gpu_variable();
    const candidate *first = &state->candidates[0];
    const bool is_asked_for =
        !state->by_rank &&
        (state->count == 1 || (first->usable && first->info.rank == RT_RANK_CPU));
    if (variable == NULL || is_asked_for) {
        return;
    }
    for (candidate *entry = state->candidates; entry < state->candidates + state->count; entry++) {
        if (entry->usable && entry->info.rank < RT_RANK_CPU) {
            skip_software(state, entry);
        } else if (entry->usable && entry->info.rank == RT_RANK_CPU) {
            rt_error_set(&state->last, RT_ERROR_UNAVAILABLE,
                         "Slurm gave this job GPUs (%s), so it runs on the processor only with "
                         "--backend %s",
                         variable, entry->name);
            skip(state, entry);
        }
    }
}

static void add_candidate(choice *state, const char *name, size_t length) {
    if (state->count == MOST_CANDIDATES) {
        return;
    }
    candidate *entry = &state->candidates[state->count++];
    snprintf(entry->name, sizeof entry->name, "%.*s", (int)length, name);
    for (char *at = entry->name; *at != '\0'; at++) {
        *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
    }
    entry->info.size = sizeof entry->info;
    entry->usable = true;
    if (find_device(state->runtime, entry, &state->last) != RT_OK) {
        skip(state, entry);
    }
}

static void add_candidates(choice *state, const char *names) {
    state->by_rank = strcasecmp(names, "auto") == 0;
    if (!state->by_rank) {
        const char *name;
        for (size_t length; (length = text_next_item(&names, ", ", &name)) > 0;) {
            add_candidate(state, name, length);
        }
        return;
    }
    for (const found_plugin *plugin = state->runtime->plugins; plugin != NULL;
         plugin = plugin->next) {
        if (plugin->info.backend != NULL) {
            add_candidate(state, plugin->info.name, strlen(plugin->info.name));
        }
    }
}

static void list_candidates(choice *state) {
    add_candidates(state, runtime_setting(state->runtime, &option_backend).text);
    keep_to_gpus(state);
}

static candidate *best_candidate(choice *state) {
    candidate *best = NULL;
    for (candidate *entry = state->candidates; entry < state->candidates + state->count; entry++) {
        const bool may_overtake = best != NULL && (state->by_rank || best->info.rank < RT_RANK_CPU);
        if (entry->usable &&
            (best == NULL || (may_overtake && entry->info.rank > best->info.rank))) {
            best = entry;
        }
    }
    return best;
}

/* Adds the reasons against those that could start, but offer only a software device. */
static void explain_losers(choice *state, const candidate *chosen) {
    const candidate *end = state->by_rank ? state->candidates + state->count : chosen;
    for (candidate *entry = state->candidates; entry < end; entry++) {
        if (entry->usable && entry != chosen && entry->info.rank < RT_RANK_CPU) {
            skip_software(state, entry);
        }
    }
}

static rt_status read_forced(const rt_runtime *runtime, bool forced[OP_ID_LIMIT], rt_error *error) {
    const rt_setting setting = runtime_setting(runtime, &option_expand);
    const char *names[OP_ID_LIMIT];
    for (int32_t op = 0; op < OP_ID_LIMIT; op++) {
        const op_definition *definition = op_find((rt_op)op);
        names[op] = definition != NULL && definition->decompose != NULL ? definition->name : NULL;
        forced[op] = setting.word == 1;
    }
    return setting.word >= 0
               ? RT_OK
               : choose_names(setting, names, OP_ID_LIMIT, "a composite op", forced, error);
}

static rt_status fail_choice(const choice *state, rt_error *error) {
    if (state->count == 1) {
        const char *name = state->candidates[0].name;
        const bool has_cpu =
            strcmp(name, "cpu") != 0 && plugins_find(state->runtime, "cpu") != NULL;
        rt_error_set(error, state->last.status, "cannot use backend '%s': %s%s", name,
                     state->last.message, has_cpu ? "; --backend cpu runs on the processor" : "");
        return error->status;
    }
    return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "no backend can start. %s",
                   state->count > 0 ? state->reasons : "See 'rt plugins'");
}

rt_status rt_runtime_all_devices(const rt_runtime *runtime, const char **backend, int32_t *devices,
                                 int32_t *count, rt_error *error) {
    choice state = {.runtime = runtime};
    list_candidates(&state);
    const candidate *best = best_candidate(&state);
    if (best == NULL) {
        return fail_choice(&state, error);
    }
    *backend = plugins_find(runtime, best->name)->info.name;
    *count = 0;
    rt_device_info next = {.size = sizeof next};
    for (int32_t index = 0; index < RT_MOST_LANES && rt_runtime_device(runtime, *backend, index,
                                                                       &next, &state.last) == RT_OK;
         index++) {
        if (next.rank == best->info.rank) {
            devices[(*count)++] = index;
        }
    }
    explain_losers(&state, best);
    rt_error_set(error, RT_OK, "%s", state.reasons);
    return RT_OK;
}

rt_status runtime_open_device(const rt_runtime *runtime, rt_device **device, rt_error *error) {
    bool forced[OP_ID_LIMIT];
    RT_TRY(read_forced(runtime, forced, error));

    choice state = {.runtime = runtime};
    list_candidates(&state);

    for (candidate *entry; (entry = best_candidate(&state)) != NULL; skip(&state, entry)) {
        const found_plugin *plugin = plugins_find(runtime, entry->name);
        const rt_device_request request = request_for(runtime, entry->index);
        if (device_open(plugin->info.name, &plugin->backend, &request, &entry->info, device,
                        &state.last) != RT_OK) {
            continue;
        }
        memcpy((*device)->forced, forced, sizeof forced);
        if (runtime->profile != NULL &&
            runtime->profile->adopt(runtime->profile, plugin->info.name, &plugin->backend, &request,
                                    &entry->info)) {
            (*device)->profile = runtime->profile;
        }
        if (request.memory_limit > 0 && request.memory_limit < (*device)->budget) {
            (*device)->budget = request.memory_limit;
        }
        if (state.count > 1) {
            explain_losers(&state, entry);
            rt_say(&runtime->observer, RT_NOTE, "chose backend %s (%s)%s%s", entry->name,
                   entry->info.name, state.reasons[0] != '\0' ? ". " : "", state.reasons);
        }
        return RT_OK;
    }
    return fail_choice(&state, error);
}
