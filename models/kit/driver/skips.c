#include "driver/skips.h"

#include <inttypes.h>

const rt_option skips_strict =
    RT_OPTION("strict", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "fail at a record that cannot be used, instead of skipping it");

enum { MOST_TOLD = 20 };

skips skips_for(const rt_job *job, const char *task) {
    return (skips){.observer = job->observer,
                   .strict = rt_config_get(job->config, task, &skips_strict).integer != 0};
}

rt_status skips_add(skips *skipped, rt_error *error, const char *format, ...) {
    char text[RT_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (skipped->strict) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s", text);
    }
    if (!skipped->muted) {
        if (skipped->count++ == 0) {
            snprintf(skipped->first, sizeof skipped->first, "%.*s", (int)sizeof skipped->first - 1,
                     text);
        }
        if (skipped->count <= MOST_TOLD) {
            rt_say(skipped->observer, RT_WARNING, "%s; skipped", text);
        } else if (skipped->count == MOST_TOLD + 1) {
            rt_say(skipped->observer, RT_WARNING, "more are skipped, and will only be counted");
        }
    }
    return RT_OK;
}

rt_status skips_conclude(const skips *skipped, uint64_t used, const char *unit, const char *source,
                         rt_error *error) {
    if (used == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: there are no %s%s%s%s", source,
                       skipped->count > 0 ? "usable " : "", unit,
                       skipped->first[0] != '\0' ? "; the first: " : "", skipped->first);
    }
    if (skipped->count > 0) {
        rt_say(skipped->observer, RT_WARNING, "%s: skipped %" PRIu64 " of %" PRIu64 " %s", source,
               skipped->count, skipped->count + used, unit);
    }
    return RT_OK;
}
