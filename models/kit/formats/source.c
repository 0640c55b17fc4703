#include "formats/source.h"

#include "formats/names.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

record_source source_of(const rt_job *job, const rt_option *option) {
    return (record_source){rt_config_get(job->config, job->task->name, option).text,
                           rt_config_records(job->config, job->task->name, option)};
}

bool source_can_rewind(record_source from) {
    struct stat facts;
    return from.records != NULL ||
           (strcmp(from.path, "-") != 0 && stat(from.path, &facts) == 0 && S_ISREG(facts.st_mode));
}

rt_status source_field(record_source from, const char *name, const rt_field **field,
                       rt_error *error) {
    *field = rt_records_field(from.records, name);
    return *field != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: found no field '%s'", from.path, name);
}

const char *source_text(const rt_field *field, uint64_t index, char digits[SOURCE_DIGITS]) {
    if (field->type == RT_FIELD_TEXT) {
        return ((const char *const *)field->data)[index];
    }
    if (field->type == RT_FIELD_I64) {
        const int64_t whole = ((const int64_t *)field->data)[index];
        snprintf(digits, SOURCE_DIGITS, "%" PRId64, whole);
        return whole == INT64_MIN ? NULL : digits;
    }
    const bool is_f32 = field->type == RT_FIELD_F32;
    const double value =
        is_f32 ? (double)((const float *)field->data)[index] : ((const double *)field->data)[index];
    /* An f32 of 0.4 is written as 0.4, which is what the caller would have put in a file. */
    for (int precision = is_f32 ? FLT_DIG : DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, SOURCE_DIGITS, "%.*g", precision, value);
        if ((is_f32 ? (double)strtof(digits, NULL) : strtod(digits, NULL)) == value) {
            break;
        }
    }
    return isnan(value) ? NULL : digits;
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
