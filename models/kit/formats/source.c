#include "formats/source.h"

#include "formats/names.h"

#include <inttypes.h>

record_source source_of(const rt_job *job, const rt_option *option) {
    return (record_source){rt_config_get(job->config, job->task->name, option).text,
                           rt_config_records(job->config, job->task->name, option)};
}

source_place source_at(record_source from, uint64_t line) {
    source_place place;
    if (from.records != NULL) {
        snprintf(place.text, sizeof place.text, "%s[%" PRIu64 "]", from.path, line - 1);
    } else {
        snprintf(place.text, sizeof place.text, "%.1000s:%" PRIu64, input_name(from.path), line);
    }
    return place;
}
