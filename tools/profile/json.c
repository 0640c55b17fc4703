/* A profile for a program to read. docs/profiling.md lists the fields. */
#include "profile/summary.h"

#include "json_text.h"
#include "rt/rt.h"

enum { FORMAT_VERSION = 1 };

json_t *device_json(const recorder *profile) {
    char text[sizeof profile->info.name + sizeof profile->info.detail + 4];
    snprintf(text, sizeof text, "%s (%s)", profile->info.name, profile->info.detail);
    return profile->backend != NULL ? json_text(text) : json_null();
}

static json_t *figure_if(bool is_known, double value) {
    return is_known ? json_real(value) : json_null();
}

/* Takes `object`, and gives NULL if memory ran out. */
static json_t *with_figures(const summary *totals, json_t *object, const figures *row) {
    json_t *more =
        json_pack("{sf sf sI sf sf sf sf so so}", "seconds", row->seconds, "hidden_seconds",
                  row->hidden_seconds, "calls", (json_int_t)row->calls, "flops", row->flops,
                  "weight_bytes", row->bytes[HOME_WEIGHTS], "cache_bytes", row->bytes[HOME_CACHE],
                  "activation_bytes", row->bytes[HOME_ACTIVATIONS], "ceiling_seconds",
                  figure_if(totals->has_ceilings, row->ceiling_seconds), "lost_seconds",
                  figure_if(totals->has_ceilings, row->lost_seconds));
    if (json_object_update_new(object, more) != 0) {
        json_decref(object);
        return NULL;
    }
    return object;
}

static json_t *line_json(const summary *totals, const summary_line *line) {
    const row_label *label = line->label;
    const bool has_precision = line->depth == OF_SHAPE && category_multiplies(line->category);
    return with_figures(totals,
                        line->depth == OF_CATEGORY
                            ? json_pack("{ss}", "category", category_key(line->category))
                        : line->depth == OF_OP
                            ? json_pack("{ss}", "op", label->op)
                            : json_pack("{ss ss?}", "shape", label->shape, "precision",
                                        has_precision ? rt_precision_name(label->precision) : NULL),
                        &line->sum);
}

static json_t *categories_json(const summary *totals) {
    static const char *const children[] = {[OF_CATEGORY] = "ops", [OF_OP] = "shapes"};
    json_t *lists[OF_SHAPE + 1] = {json_array()};
    for (const summary_line *line = totals->lines.items;
         line < totals->lines.items + totals->lines.count; line++) {
        json_t *object = line_json(totals, line);
        bool is_whole = json_array_append_new(lists[line->depth], object) == 0;
        if (is_whole && line->depth < OF_SHAPE) {
            lists[line->depth + 1] = json_array();
            is_whole =
                json_object_set_new(object, children[line->depth], lists[line->depth + 1]) == 0;
        }
        if (!is_whole) {
            json_decref(lists[OF_CATEGORY]);
            return NULL;
        }
    }
    return lists[OF_CATEGORY];
}

static json_t *ceilings_json(const summary *totals) {
    const recorder *profile = totals->profile;
    if (!totals->has_ceilings) {
        return json_null();
    }
    json_t *rates = json_object();
    for (int32_t each = 0; each < PRECISIONS; each++) {
        if (profile->flops_per_second[each] > 0 &&
            json_object_set_new(rates, rt_precision_name((rt_precision)each),
                                json_real(profile->flops_per_second[each])) != 0) {
            json_decref(rates);
            return NULL;
        }
    }
    return json_pack("{so sf}", "flops_per_second", rates, "bytes_per_second",
                     profile->bytes_per_second);
}

rt_status write_json(const summary *totals, FILE *stream, rt_error *error) {
    static const char *const timings[] = {
        [TIMED_BY_BACKEND] = "backend", [TIMED_ONE_BY_ONE] = "steps", [TIMED_AS_GRAPHS] = "graphs"};
    const recorder *profile = totals->profile;
    /* clang-format off */
    json_t *whole = json_pack("{ss si ss ss? sb ss? so ss sf sf sf so s{sf sf sf} so so}",
        "format", "rt-profile",
        "format_version", FORMAT_VERSION,
        "rt_version", rt_version(),
        "task", profile->task,
        "finished", !profile->has_failed_task,
        "backend", profile->backend_name,
        "device", device_json(profile),
        "timing", timings[profile->timing],
        "wall_seconds", totals->wall_seconds,
        "waited_seconds", totals->waited_seconds,
        "measuring_seconds", profile->ceiling_seconds,
        "ceilings", ceilings_json(totals),
        "needed", "flops", profile->task_flops, "weight_bytes", profile->task_weight_bytes,
                  "cache_bytes", profile->task_cache_bytes,
        "sum", with_figures(totals, json_object(), &totals->total),
        "categories", categories_json(totals));
    /* clang-format on */
    char *text = json_dumps(whole, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(whole);
    if (text == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    fprintf(stream, "%s\n", text);
    free(text);
    return RT_OK;
}
