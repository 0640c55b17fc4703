/* Decides which files a model needs, and whether the cache or the Hub gives them. */
#include "adapter/adapter.h"
#include "checkpoint/folder.h"
#include "hub/http.h"

#include <stdlib.h>

/* What any model may have beside its weights, and then what the families list; NULL past the last.
 */
static const char *side_file(size_t index) {
    static const char *const usual[] = {"config.json", ADAPTER_CONFIG};
    return index < COUNT_OF(usual) ? usual[index] : folder_family_file(index - COUNT_OF(usual));
}

/* One walk over what is needed serves both to download a model and to check a cached one. */
typedef struct supply {
    hub_job *job;
    json_t *files;
    bool is_hub;         /* else `files` are those of the snapshot */
    const char *weights; /* those to take if they are offered, or NULL */
    bool *has_doubts;    /* set if a snapshot lacks a file that its commit may have */
} supply;

static bool offers(const supply *from, const char *file) {
    return json_object_get(from->files, file) != NULL;
}

/* Gives the file's path in the snapshot. */
static rt_status obtain(const supply *from, const char *file, char path[PATH_MAX],
                        rt_error *error) {
    RT_TRY(cache_snapshot_path(from->job, file, path, error));
    if (from->is_hub) {
        return offers(from, file)
                   ? hub_download(from->job, file, json_object_get(from->files, file), error)
                   : RT_FAIL(error, RT_ERROR_INPUT, "the repository has no file '%s%.200s'",
                             from->job->name.folder, file);
    }
    if (!hub_is_inner_path(file) || cache_file_size(path) < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%.200s is missing", file);
    }
    bool is_damaged;
    RT_TRY(hub_find_damage(from->job, path, &is_damaged, error));
    return is_damaged ? RT_FAIL(error, RT_ERROR_INPUT, "%.200s is damaged", file) : RT_OK;
}

/* Another program takes only the files that it needs, so what a snapshot lacks may still exist. */
static rt_status obtain_if_offered(const supply *from, const char *file, rt_error *error) {
    char path[PATH_MAX];
    if (from->is_hub && !offers(from, file)) {
        cache_mark_absent(from->job, file);
        return RT_OK;
    }
    RT_TRY(cache_snapshot_path(from->job, file, path, error));
    const presence known = from->is_hub || cache_file_size(path) >= 0 || offers(from, file)
                               ? PRESENCE_LISTED
                               : cache_read_presence(from->job, file);
    *from->has_doubts = *from->has_doubts || known == PRESENCE_UNKNOWN;
    return known == PRESENCE_LISTED ? obtain(from, file, path, error) : RT_OK;
}

static rt_status obtain_shards(const supply *from, const char *index, const char *index_path,
                               rt_error *error) {
    json_t *shards;
    RT_TRY(checkpoint_list_shards(index_path, &shards, error));
    rt_status status = RT_OK;
    for (void *at = json_object_iter(shards); at != NULL && status == RT_OK;
         at = json_object_iter_next(shards, at)) {
        char path[PATH_MAX];
        char *shard = path_beside(index, json_object_iter_key(at));
        status = shard == NULL ? RT_FAIL_MEMORY(error) : obtain(from, shard, path, error);
        free(shard);
    }
    json_decref(shards);
    return status;
}

static rt_status obtain_parts(const supply *from, bool *has_parts, rt_error *error) {
    static const char *const keys[] = {"file", "config_file"};
    char path[PATH_MAX];
    json_t *manifest;
    RT_TRY(obtain(from, MANIFEST_NAME, path, error));
    RT_TRY(checkpoint_load_json(path, &manifest, error));
    rt_status status = RT_OK;
    const char *name;
    const json_t *part;
    json_object_foreach (manifest, name, part) {
        for (size_t i = 0; i < COUNT_OF(keys) && status == RT_OK; i++) {
            const char *file = json_string_value(json_object_get(part, keys[i]));
            status = file != NULL ? obtain(from, file, path, error) : RT_OK;
        }
    }
    *has_parts = manifest_names_weights(manifest);
    json_decref(manifest);
    return status;
}

/* The adapter's config has been obtained, if there is one. */
static rt_status obtain_adapter(const supply *from, rt_error *error) {
    char path[PATH_MAX];
    const char *file = adapter_weight_file(from->files);
    if (!offers(from, ADAPTER_CONFIG)) {
        return RT_OK;
    }
    return obtain(from, file != NULL ? file : ADAPTER_WEIGHTS, path, error);
}

static rt_status obtain_weights(const supply *from, const char *file, rt_error *error) {
    const char *suffix = strrchr(file, '.');
    char path[PATH_MAX];
    const char *name;
    for (size_t i = 0; (name = side_file(i)) != NULL; i++) {
        snprintf(path, sizeof path, "%.*s%s", (int)(suffix - file), file, name + 1);
        if (!folder_is_subfolder(name)) {
            RT_TRY(obtain_if_offered(from, name[0] == '*' ? path : name, error));
        }
    }
    RT_TRY(obtain_adapter(from, error));
    RT_TRY(obtain(from, file, path, error));
    return strcmp(suffix, ".json") == 0 ? obtain_shards(from, file, path, error) : RT_OK;
}

static rt_status obtain_model(const supply *from, rt_error *error) {
    const char *file = from->job->name.file;
    if (file[0] != '\0') {
        return obtain_weights(from, file, error);
    }
    if (from->weights != NULL && offers(from, from->weights)) {
        return obtain_weights(from, from->weights, error);
    }
    if (offers(from, ADAPTER_CONFIG) && folder_usual_file(from->files) == NULL &&
        adapter_weight_file(from->files) != NULL) {
        return obtain_weights(from, adapter_weight_file(from->files), error);
    }
    bool has_parts = false;
    if (folder_may_have_parts(from->files)) {
        RT_TRY(obtain_parts(from, &has_parts, error));
    }
    if (has_parts) {
        return RT_OK;
    }
    RT_TRY(folder_choose(from->files, from->is_hub ? "in the repository" : "in the snapshot", &file,
                         error));
    return obtain_weights(from, file, error);
}

typedef enum holding {
    HOLDS_TOO_LITTLE,
    /* It opens, but the commit may have other files that belong to the model, or are a better one.
     */
    HOLDS_A_MODEL,
    HOLDS_THE_MODEL,
} holding;

typedef struct snapshot {
    holding held;
    const char *weights; /* its file of a usual name, or NULL */
    bool has_doubts;
    rt_error lack; /* why it holds too little */
} snapshot;

/* It fails only if it is cancelled. */
static rt_status inspect_snapshot(hub_job *job, snapshot *found, rt_error *error) {
    char folder[PATH_MAX];
    *found = (snapshot){.held = HOLDS_TOO_LITTLE};
    supply cached = {.job = job, .has_doubts = &found->has_doubts};
    if (cache_snapshot_path(job, "", folder, &found->lack) != RT_OK ||
        folder_list(folder, &cached.files, &found->lack) != RT_OK) {
        return RT_OK;
    }
    found->weights = folder_usual_file(cached.files);
    const rt_status status = obtain_model(&cached, &found->lack);
    json_decref(cached.files);
    if (status == RT_OK) {
        const bool is_known = job->name.file[0] != '\0' || found->weights != NULL;
        found->held = is_known && !found->has_doubts ? HOLDS_THE_MODEL : HOLDS_A_MODEL;
    }
    return status == RT_ERROR_CANCELLED ? RT_FAIL(error, status, "stopped") : RT_OK;
}

static void tell_doubts(const hub_job *job, const snapshot *copy) {
    if (copy->has_doubts) {
        rt_say(
            job->observer, RT_NOTICE,
            "%s: the cached copy may lack a vocabulary or config file; run 'rt pull' once online",
            job->typed);
    }
}

/* `files` stays empty if the cache turns out to have the model. */
static rt_status survey(hub_job *job, int64_t retries, json_t *files, snapshot *latest,
                        bool *is_unknown, rt_error *error) {
    RT_TRY(hub_find_commit(job, retries, is_unknown, error));
    RT_TRY(inspect_snapshot(job, latest, error));
    return latest->held == HOLDS_THE_MODEL ? RT_OK : hub_list_files(job, retries, files, error);
}

static rt_status update(hub_job *job, const snapshot *copy, json_t *files, bool *is_unknown,
                        rt_error *error) {
    const bool has_copy = copy->held != HOLDS_TOO_LITTLE;
    char commit[sizeof job->commit];
    memcpy(commit, job->commit, sizeof commit);
    snapshot latest;
    const rt_status status =
        survey(job, has_copy ? 0 : job->retries, files, &latest, is_unknown, error);
    if (status != RT_OK && status != RT_ERROR_CANCELLED && has_copy) {
        memcpy(job->commit, commit, sizeof commit);
        rt_say(job->observer, RT_WARNING, "%s: %.1000s; using the cached copy, of commit %.7s",
               job->typed, error->message, commit);
        tell_doubts(job, copy);
        return RT_OK;
    }
    RT_TRY(status);
    if (latest.held != HOLDS_THE_MODEL) {
        RT_TRY(
            obtain_model(&(supply){job, files, true, latest.weights, &latest.has_doubts}, error));
    }
    /* The model is there all the same, as in a cache that this user can only read. */
    if (cache_write_commit(job, error) != RT_OK) {
        rt_say(job->observer, RT_WARNING, "%s: %.1800s", job->typed, error->message);
    }
    return RT_OK;
}

static rt_status settle_commit(hub_job *job, bool *is_unknown, rt_error *error) {
    snapshot copy = {.held = HOLDS_TOO_LITTLE, .lack.message = "it has none of it"};
    RT_TRY(cache_read_commit(job, job->commit) ? inspect_snapshot(job, &copy, error) : RT_OK);
    if (job->settings.offline && copy.held == HOLDS_TOO_LITTLE) {
        *is_unknown = true;
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "HF_HUB_OFFLINE is set, and the Hub cache in %.1000s does not have the whole "
            "model (%.500s); run 'rt pull' where there is a network",
            job->settings.cache, copy.lack.message);
    }
    const bool is_pinned = strcmp(job->commit, job->name.revision) == 0;
    if (job->settings.offline || (is_pinned && copy.held == HOLDS_THE_MODEL)) {
        tell_doubts(job, &copy);
        return RT_OK;
    }
    json_t *files = json_object();
    const rt_status status =
        files == NULL ? RT_FAIL_MEMORY(error) : update(job, &copy, files, is_unknown, error);
    json_decref(files);
    http_close(job);
    return status;
}

/* The weights are checked as they are opened. A run mends nothing, since the change may be a user's
 * edit. */
static rt_status check_side_files(const hub_job *job, rt_error *error) {
    const char *name;
    for (size_t i = 0; (name = side_file(i)) != NULL; i++) {
        char path[PATH_MAX];
        RT_TRY(cache_snapshot_path(job, name, path, error));
        const blob_link link = blob_link_of(path);
        bool is_damaged = false;
        RT_TRY(cache_file_size(path) < 0 || blob_is_checked(&link)
                   ? RT_OK
                   : hub_test_blob(job, path, &link, &is_damaged, error));
        if (is_damaged) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s is damaged in the Hub cache, as it does not match its checksum; 'rt "
                           "pull' with the model's name downloads it again. If you edited it, use "
                           "a copy of the model's folder, from 'cp -rL'",
                           name);
        }
    }
    return RT_OK;
}

rt_status hub_pull(const char *typed, int64_t retries, bool mends, const rt_observer *observer,
                   char path[PATH_MAX], bool *is_unknown, rt_error *error) {
    hub_job job = {.typed = typed, .observer = observer, .retries = retries};
    *is_unknown = false;
    if (!hub_parse_name(typed, &job.name)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "not the name of a model on the Hub, which is ORG/NAME[/PATH][@REVISION]");
    }
    RT_TRY(hub_read_settings(&job.settings, error));
    if (mends && (job.verdicts = json_object()) == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status = settle_commit(&job, is_unknown, error);
    json_decref(job.verdicts);
    RT_TRY(status);
    RT_TRY(mends ? RT_OK : check_side_files(&job, error));
    return cache_snapshot_path(&job, job.name.file, path, error);
}

rt_status hub_is_cached(const hub_name *name, bool *is_cached, rt_error *error) {
    hub_job job = {.name = *name};
    snapshot copy = {.held = HOLDS_TOO_LITTLE};
    RT_TRY(hub_read_settings(&job.settings, error));
    RT_TRY(cache_read_commit(&job, job.commit) ? inspect_snapshot(&job, &copy, error) : RT_OK);
    *is_cached = copy.held != HOLDS_TOO_LITTLE;
    return RT_OK;
}
