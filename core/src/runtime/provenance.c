/* What a job's results come from. The model's files are hashed only when a job first asks. */
#include "checkpoint/checkpoint.h"
#include "device/device.h"
#include "runtime/runtime.h"

#include <stdlib.h>

/* Of what the configuration says, however its file is laid out. */
static rt_status digest_config(const rt_checkpoint *checkpoint, char digest[RT_DIGEST_TEXT],
                               rt_error *error) {
    /* A random or built-in checkpoint has no config. Jansson's default for digits changed in
     * 2.14.1, and a job must resume and merge whichever version rt was built with. */
    char *config =
        json_dumps(checkpoint->config, JSON_SORT_KEYS | JSON_COMPACT | JSON_REAL_PRECISION(17));
    const char *text = config != NULL ? config
                       : checkpoint_is_builtin(checkpoint->path)
                           ? checkpoint->path
                           : rt_checkpoint_random_name(checkpoint);
    sha hash = sha256_start();
    sha_add(&hash, text, text != NULL ? strlen(text) : 0);
    const bool is_fine =
        sha_finish(&hash, NULL, digest) && (config != NULL || checkpoint->config == NULL);
    free(config);
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status hash_once(rt_model *model, rt_error *error) {
    if (model->unhashed != NULL) {
        RT_TRY(digest_config(model->unhashed, model->config_digest, error));
        RT_TRY(rt_checkpoint_digest(model->unhashed, model->weights_digest, error));
        memcpy(model->extras_digest, model->unhashed->extras_digest, RT_DIGEST_TEXT);
        model->correction = model->unhashed->correction;
        rt_checkpoint_close(model->unhashed);
        model->unhashed = NULL;
    }
    return RT_OK;
}

rt_status rt_job_provenance(const rt_job *job, rt_provenance *provenance, rt_error *error) {
    rt_model *model = job->model;
    rt_provenance found = {sizeof found, rt_version(), "", "", "", "", "",
                           "",           "",           "", "", "", "", ""};
    if (model != NULL) {
        pthread_mutex_lock(&model->lock);
        rt_status status;
        PROFILED(model->device->profile, HOST_DIGEST, status = hash_once(model, error));
        pthread_mutex_unlock(&model->lock);
        RT_TRY(status);
        found.family = model->plugin->info.name;
        found.model_path = model->path != NULL ? model->path : "";
        found.weights_digest = model->weights_digest;
        found.config_digest = model->config_digest;
        found.extras_digest = model->extras_digest;
        found.correction = model->correction != NULL ? model->correction : "";
        found.backend = model->device->name;
        found.device = model->device->info.name;
        found.precision = rt_precision_name(model->precision);
        found.cache_precision = rt_precision_name(model->cache_precision);
        found.wanted_precision = rt_precision_name(model->wanted_precision);
        found.wanted_cache_precision = rt_precision_name(model->wanted_cache_precision);
    }
    sized_copy(provenance, &found);
    return RT_OK;
}

void rt_job_choices(const rt_job *job, char *text, size_t size) {
    if (size > 0) {
        text[0] = '\0';
    }
    if (size > 0 && job->model != NULL) {
        device_choices(job->model->device, text, size);
    }
}

void rt_job_adopt_choices(const rt_job *job, const char *text) {
    if (job->model != NULL) {
        device_adopt_choices(job->model->device, text);
    }
}
