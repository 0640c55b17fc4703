#include "driver/seed.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

const rt_option seed_option =
    RT_OPTION("seed", .type = RT_OPTION_INTEGER, .placeholder = "N", .most = 0x1p63,
              .help = "without it, one is picked and printed");

rt_status seed_choose(const rt_job *job, const char *task, uint64_t *seed, rt_error *error) {
    const rt_setting asked = rt_config_get(job->config, task, &seed_option);
    *seed = (uint64_t)asked.integer;
    if (asked.given || job->benchmark) {
        return RT_OK;
    }
    if (getentropy(seed, sizeof *seed) != 0) {
        return RT_FAIL(error, RT_ERROR_IO, "cannot pick a seed: %s; give --seed", strerror(errno));
    }
    /* Short enough for a spreadsheet or JSON to keep every digit. */
    *seed >>= 16;
    rt_say(job->observer, RT_NOTICE, "seed %" PRIu64 "; give --seed %" PRIu64 " to repeat this run",
           *seed, *seed);
    return RT_OK;
}
