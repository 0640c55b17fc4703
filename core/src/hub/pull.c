/* Decides which files a model needs, and whether the cache or the Hub gives them. */
#include "checkpoint/folder.h"
#include "hub/http.h"

#include <stdlib.h>

/* One walk over what is needed serves both to download a model and to check a cached one. */
typedef struct supply {
    hub_job *job;
    json_t *files;
    bool is_hub; /* else `files` are those of the snapshot */
} supply;

static bool offers(const supply *from, const char *file) {
    return json_object_get(from->files, file) != NULL;
}

/* Gives the file's path in the snapshot. */
static rt_status obtain(const supply *from, const char *file, char path[PATH_MAX],
                        rt_error *error) {
    RT_TRY(cache_snapshot_path(from->job, file, path, error));
    if (from->is_hub ? !offers(from, file)
                     : !hub_is_inner_path(file) || cache_file_size(path) < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "the repository has no file '%s%.200s'",
                       from->job->name.folder, file);
    }
    return from->is_hub ? hub_download(from->job, file, json_object_get(from->files, file), error)
                        : RT_OK;
}

static rt_status obtain_if_offered(const supply *from, const char *file, rt_error *error) {
    char path[PATH_MAX];
    return offers(from, file) ? obtain(from, file, path, error) : RT_OK;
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

/* What is optional comes first, so that a snapshot that has its weights has that too. */
static rt_status obtain_weights(const supply *from, const char *file, rt_error *error) {
    static const char *const settings[] = {"config.json", "dna_config.json"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        RT_TRY(obtain_if_offered(from, settings[i], error));
    }
    const char *suffix = strrchr(file, '.');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", (int)(suffix - file), file, COMPANION_SUFFIX);
    RT_TRY(obtain_if_offered(from, path, error));
    RT_TRY(obtain(from, file, path, error));
    return strcmp(suffix, ".json") == 0 ? obtain_shards(from, file, path, error) : RT_OK;
}

static rt_status obtain_model(const supply *from, rt_error *error) {
    const char *file = from->job->name.file;
    if (file[0] != '\0') {
        return obtain_weights(from, file, error);
    }
    bool has_parts = false;
    if (folder_may_have_parts(from->files)) {
        RT_TRY(obtain_parts(from, &has_parts, error));
    }
    if (has_parts) {
        return RT_OK;
    }
    RT_TRY(folder_choose(from->files, "in the repository", &file, error));
    return obtain_weights(from, file, error);
}

typedef enum holding {
    HOLDS_TOO_LITTLE,
    /* It opens, but another program may have fetched some other file of the repository's. */
    HOLDS_A_MODEL,
    HOLDS_THE_MODEL,
} holding;

static holding inspect_snapshot(hub_job *job) {
    char folder[PATH_MAX];
    rt_error unused;
    supply cached = {job, NULL, false};
    holding held = HOLDS_TOO_LITTLE;
    if (cache_snapshot_path(job, "", folder, &unused) == RT_OK &&
        folder_list(folder, &cached.files, &unused) == RT_OK &&
        obtain_model(&cached, &unused) == RT_OK) {
        const bool is_known = job->name.file[0] != '\0' || folder_usual_file(cached.files) != NULL;
        held = is_known && offers(&cached, "config.json") ? HOLDS_THE_MODEL : HOLDS_A_MODEL;
    }
    json_decref(cached.files);
    return held;
}

/* `files` stays empty if the cache turns out to have the model. */
static rt_status survey(hub_job *job, int64_t retries, json_t *files, bool *is_cached,
                        bool *is_unknown, rt_error *error) {
    RT_TRY(hub_find_commit(job, retries, is_unknown, error));
    *is_cached = inspect_snapshot(job) == HOLDS_THE_MODEL;
    return *is_cached ? RT_OK : hub_list_files(job, retries, files, error);
}

static rt_status update(hub_job *job, bool has_copy, json_t *files, bool *is_unknown,
                        rt_error *error) {
    char copy[sizeof job->commit];
    memcpy(copy, job->commit, sizeof copy);
    bool is_cached = false;
    const rt_status status =
        survey(job, has_copy ? 0 : job->retries, files, &is_cached, is_unknown, error);
    if (status != RT_OK && has_copy) {
        memcpy(job->commit, copy, sizeof copy);
        rt_say(job->observer, RT_WARNING, "%s: %.1000s; using the cached copy, of commit %.7s",
               job->typed, error->message, copy);
        return RT_OK;
    }
    RT_TRY(status);
    if (!is_cached) {
        RT_TRY(obtain_model(&(supply){job, files, true}, error));
    }
    /* The model is there all the same, as in a cache that this user can only read. */
    if (cache_write_commit(job, error) != RT_OK) {
        rt_say(job->observer, RT_WARNING, "%s: %.1800s", job->typed, error->message);
    }
    return RT_OK;
}

static rt_status settle_commit(hub_job *job, bool *is_unknown, rt_error *error) {
    const holding held =
        cache_read_commit(job, job->commit) ? inspect_snapshot(job) : HOLDS_TOO_LITTLE;
    if (job->settings.offline && held == HOLDS_TOO_LITTLE) {
        *is_unknown = true;
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "HF_HUB_OFFLINE is set, and the cache in %.1000s does not have the whole "
                       "model; run 'rt pull' where there is a network",
                       job->settings.cache);
    }
    const bool is_pinned = strcmp(job->commit, job->name.revision) == 0;
    if (job->settings.offline || (is_pinned && held == HOLDS_THE_MODEL)) {
        return RT_OK;
    }
    json_t *files = json_object();
    const rt_status status = files == NULL
                                 ? RT_FAIL_MEMORY(error)
                                 : update(job, held != HOLDS_TOO_LITTLE, files, is_unknown, error);
    json_decref(files);
    http_close(job);
    return status;
}

rt_status hub_pull(const char *typed, int64_t retries, const rt_observer *observer,
                   char path[PATH_MAX], bool *is_unknown, rt_error *error) {
    hub_job job = {.typed = typed, .observer = observer, .retries = retries};
    *is_unknown = false;
    if (!hub_parse_name(typed, &job.name)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "not the name of a model on the Hub, which is ORG/NAME[/PATH][@REVISION]");
    }
    RT_TRY(hub_read_settings(&job.settings, error));
    RT_TRY(settle_commit(&job, is_unknown, error));
    return cache_snapshot_path(&job, job.name.file, path, error);
}
