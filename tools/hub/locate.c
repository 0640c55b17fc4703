/* Tells a local path from the name of a model on the Hub. */
#include "base/suggest.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/folder.h"
#include "hub/hub.h"
#include "options.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool is_missing(const char *path) {
    struct stat facts;
    return lstat(path, &facts) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* A name that looks like a mistyped local path is not sent to a server. */
static bool is_for_the_hub(const char *typed) {
    hub_name name;
    if (!hub_parse_name(typed, &name) || folder_is_weight_name(name.repository)) {
        return false;
    }
    *strchr(name.repository, '/') = '\0';
    return (name.folder[0] == '\0' && name.file[0] == '\0') || is_missing(name.repository);
}

/* "; did you mean 'PATH'?" for a neighbour with nearly the path's last name, or "". */
static void suggest_neighbour(const char *typed, char hint[RT_MESSAGE_SIZE]) {
    const char *slash = strrchr(typed, '/');
    suggestion best = {.typed = slash != NULL ? slash + 1 : typed};
    char *folder = path_beside(typed, ".");
    DIR *listing = folder != NULL ? opendir(folder) : NULL;
    free(folder);
    hint[0] = '\0';
    if (listing == NULL) {
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        const size_t before = best.nearest != NULL ? best.distance : SIZE_MAX;
        if (entry->d_name[0] != '.') {
            suggestion_offer(&best, entry->d_name);
        }
        if (best.nearest != NULL && best.distance < before) {
            snprintf(hint, RT_MESSAGE_SIZE, "; did you mean '%.*s%s'?", (int)(best.typed - typed),
                     typed, entry->d_name);
        }
    }
    closedir(listing);
}

static int64_t pull_retries(const rt_config *config) {
    return rt_config_get(config, "pull", &option_pull_retries).integer;
}

bool hub_would_pull(const char *typed) { return is_missing(typed) && is_for_the_hub(typed); }

rt_status hub_locate(const char *typed, const rt_config *config, bool mends,
                     const rt_observer *observer, char path[PATH_MAX], rt_error *error) {
    if (checkpoint_has_no_file(typed) || !is_missing(typed)) {
        return snprintf(path, PATH_MAX, "%s", typed) < PATH_MAX
                   ? RT_OK
                   : RT_FAIL(error, RT_ERROR_INPUT, "%.200s: the model's path is too long", typed);
    }
    char hint[RT_MESSAGE_SIZE];
    suggest_neighbour(typed, hint);
    if (!is_for_the_hub(typed)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot open the model: %s%s", typed,
                       strerror(ENOENT), hint[0] != '\0' ? hint : "; 'rt models' lists names");
    }
    bool is_unknown;
    const rt_status status =
        hub_pull(typed, pull_retries(config), mends, observer, path, &is_unknown, error);
    if (status == RT_OK) {
        return RT_OK;
    }
    return is_unknown ? RT_FAIL(error, status, "%s: there is no such file or folder, and %s%s",
                                typed, error->message, hint)
                      : RT_FAIL(error, status, "%s: %s", typed, error->message);
}

rt_status rt_model_pull(rt_runtime *runtime, const char *name, char *path, size_t size,
                        rt_error *error) {
    model_names names = hub_model_names(runtime->config, name);
    const char **first = names.model != NULL ? &names.model : &names.lora;
    name = *first;
    if (name == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "pull needs a model, as in 'rt pull ORG/NAME'");
    }
    char cached[PATH_MAX];
    bool is_unknown;
    const rt_status status = hub_pull(name, pull_retries(runtime->config), true, &runtime->observer,
                                      cached, &is_unknown, error);
    if (status != RT_OK) {
        return RT_FAIL(error, status, "%.600s: %s", name, error->message);
    }
    if (strlen(cached) >= size) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: its path needs %zu bytes", name,
                       strlen(cached) + 1);
    }
    memcpy(path, cached, strlen(cached) + 1);
    /* A job that is offline needs both an adapter and its base. */
    *first = cached;
    const rt_load request = {.observer = &runtime->observer, .config = runtime->config};
    return hub_pull_both(&request, &names, error);
}
