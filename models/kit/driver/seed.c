#include "driver/seed.h"

#include "driver/rules.h"
#include "driver/shard.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

const rt_option seed_option =
    RT_OPTION("seed", .type = RT_OPTION_INTEGER, .placeholder = "N", .most = 0x1p63,
              .help = "without it, one is picked and printed");

static void tell_seed(const rt_job *job, uint64_t drawn, uint64_t *seed) {
    /* Short enough for a spreadsheet or JSON to keep every digit. */
    *seed = drawn >> 16;
    rt_say(job->observer, RT_NOTICE, "seed %" PRIu64 "; give --seed %" PRIu64 " to repeat this run",
           *seed, *seed);
}

rt_status seed_choose(const rt_job *job, const char *task, uint64_t *seed, rt_error *error) {
    const rt_setting asked = rt_config_get(job->config, task, &seed_option);
    *seed = (uint64_t)asked.integer;
    if (asked.given || job->benchmark || job->dry_run != NULL) {
        return RT_OK;
    }
    if (getentropy(seed, sizeof *seed) != 0) {
        return RT_FAIL(error, RT_ERROR_IO, "cannot pick a seed: %s; give --seed", strerror(errno));
    }
    tell_seed(job, *seed, seed);
    return RT_OK;
}

rt_status seed_for_job(const rt_job *job, const char *task, const char *path, uint64_t *seed,
                       rt_error *error) {
    if (rt_config_get(job->config, task, &seed_option).given || job->benchmark ||
        job->dry_run != NULL) {
        return seed_choose(job, task, seed, error);
    }
    shard part;
    RT_TRY(shard_asked(job, task, &part, error));
    if (part.count > 1) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "--shard needs --seed, with the same number for every shard");
    }
    bool is_found = false;
    bool has_lanes = false;
    RT_TRY(job->lane != NULL ? lanes_have_plan(job->lane, &has_lanes, error) : RT_OK);
    if (rt_config_get(job->config, task, &driver_resume).integer != 0 && path != NULL &&
        !has_lanes) {
        json_t *saved;
        RT_TRY(saved_job_find(job, path, (spool_assembly){0}, &saved, error));
        is_found = json_is_integer(json_object_get(saved, "seed"));
        *seed = (uint64_t)json_integer_value(json_object_get(saved, "seed"));
        json_decref(saved);
    }
    if (!is_found && job->lane != NULL) {
        tell_seed(job, job->lane->noise, seed);
        return RT_OK;
    }
    return is_found ? RT_OK : seed_choose(job, task, seed, error);
}
