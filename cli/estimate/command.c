/* rt estimate */
#include "rt/estimate.h"

#include "bench/efficiency.h"
#include "cli.h"

#include <math.h>

enum { CELL = 48 };

static double figure_in(const json_t *device, const char *key) {
    const json_t *figure = json_object_get(json_object_get(device, "estimated"), key);
    return json_is_number(figure) ? json_number_value(figure) : (double)NAN;
}

/* To two or three digits, since an estimate has no more. */
static const char *rounded(const char *before, double value, const char *after, char text[CELL]) {
    const int decimals = value > 0 ? 1 - (int)floor(log10(value)) : 0;
    const double unit = value >= 1000 ? pow(10, -1 - decimals) : 0;
    snprintf(text, CELL, "%s%.*f%s", before,
             decimals < 0   ? 0
             : decimals > 9 ? 9
                            : decimals,
             unit > 0 ? round(value / unit) * unit : value, after);
    return isnan(value) ? "-" : text;
}

static const char *duration(double seconds, char text[CELL]) {
    return seconds < 100      ? rounded("", seconds, " s", text)
           : seconds < 6000   ? rounded("", seconds / 60, " min", text)
           : seconds < 360000 ? rounded("", seconds / 3600, " h", text)
                              : rounded("", seconds / 86400, " days", text);
}

/* From 1; 0 if it is not in the ranking. */
static size_t rank_in(const json_t *result, const char *ranking, const json_t *device) {
    size_t index;
    const json_t *id;
    json_array_foreach(json_object_get(result, ranking), index, id) {
        if (json_equal(id, json_object_get(device, "id"))) {
            return index + 1;
        }
    }
    return 0;
}

static const json_t *device_at(const json_t *result, const char *ranking, size_t rank) {
    size_t index;
    const json_t *device;
    json_array_foreach(json_object_get(result, "devices"), index, device) {
        if (rank_in(result, ranking, device) == rank) {
            return device;
        }
    }
    return NULL;
}

static const char *short_name(const json_t *device) {
    return strcmp(report_text(device, "id"), "cpu") == 0 ? "This CPU" : report_text(device, "name");
}

static const char *count_or_dash(long long count, char text[CELL]) {
    snprintf(text, CELL, "%lld", count);
    return count > 0 ? text : "-";
}

#define ROW "%-*s  %9s  %9s  %4s  %9s  %6s  %8s  %-10s  %s\n"

static void print_row(const json_t *result, const json_t *device, int width) {
    char cells[7][CELL];
    snprintf(cells[0], CELL, "%.0f%% %s", 100 * figure_in(device, "share_of_ceiling"),
             report_text(json_object_get(device, "efficiency"), "source"));
    printf(ROW, width, short_name(device), duration(figure_in(device, "seconds"), cells[1]),
           rounded("$", figure_in(device, "dollars"), "", cells[2]),
           count_or_dash((long long)rank_in(result, "by_cost", device), cells[3]),
           rounded("", figure_in(device, "records_per_second"), "", cells[4]),
           count_or_dash(json_integer_value(json_object_get(device, "batch")), cells[5]),
           rt_size_text((uint64_t)figure_in(device, "peak_memory_bytes"), cells[6]),
           report_text(device, "limit"), cells[0]);
}

static void print_table(const json_t *result) {
    int width = 0;
    const json_t *device;
    for (size_t rank = 1; (device = device_at(result, "by_time", rank)) != NULL; rank++) {
        width = (int)fmax(fmax(width, 8), (double)strlen(short_name(device)));
    }
    if (width == 0) {
        puts("It fits no device.");
        return;
    }
    printf(ROW, width, "Device", "Time", "Cost", "Rank", "Records/s", "Batch", "Memory", "Limit",
           "Efficiency");
    for (size_t rank = 1; (device = device_at(result, "by_time", rank)) != NULL; rank++) {
        print_row(result, device, width);
    }
    printf("\nFastest: %s.", short_name(device_at(result, "by_time", 1)));
    device = device_at(result, "by_cost", 1);
    printf(device != NULL ? " Cheapest: %s.\n" : "%s\n", device != NULL ? short_name(device) : "");
}

static void print_notes(const json_t *result) {
    const json_t *devices = json_object_get(result, "devices");
    size_t index;
    const json_t *device;
    json_array_foreach(devices, index, device) {
        const json_t *efficiency = json_object_get(device, "efficiency");
        if (!json_is_true(json_object_get(device, "fits"))) {
            const bool is_full = json_is_string(json_object_get(device, "limit"));
            printf("%s %s: %s.\n", short_name(device), is_full ? "does not fit" : "cannot run it",
                   report_text(device, "reason"));
        } else if (strcmp(report_text(efficiency, "source"), "measured") == 0) {
            printf("%s: by %s, on %s, it has %.2f times the assumed speed.%s\n", short_name(device),
                   report_text(efficiency, "report"), report_text(efficiency, "backend"),
                   json_number_value(json_object_get(efficiency, "speed_over_assumed")),
                   json_is_true(json_object_get(efficiency, "is_recounted"))
                       ? ""
                       : " That job's model or input is not here, so this holds only for a like "
                         "model and batch.");
        }
    }
    printf("This CPU is %s.\nThe cards and prices are those of %s.\n"
           "Efficiency is a share of the device's ceiling; --measured REPORT takes it from rt "
           "bench.\n",
           report_text(json_array_get(devices, 0), "name"), report_text(result, "table"));
}

static void print_estimate(const json_t *result) {
    printf("%s", report_text(result, "task"));
    if (json_is_integer(json_object_get(result, "records"))) {
        printf(": %lld %s", json_integer_value(json_object_get(result, "records")),
               report_text(result, "unit"));
    }
    if (json_is_string(json_object_get(result, "model"))) {
        printf(", with %s in %s", report_text(result, "model"), report_text(result, "precision"));
    }
    puts("\nEvery figure is an estimate.\n");
    print_table(result);
    print_notes(result);
}

static rt_status run(const request *asked, rt_error *error) {
    char *text;
    RT_TRY(rt_estimate_run(asked->runtime, asked->task, &text, error));
    terminal_clear_progress();
    json_t *result = NULL;
    rt_status status = RT_OK;
    if (asked->as_json) {
        puts(text);
    } else if (json_text_parse(text, strlen(text), 0, &result, &(json_error_t){0}) == RT_OK) {
        print_estimate(result);
    } else {
        status = RT_FAIL_MEMORY(error);
    }
    json_decref(result);
    free(text);
    return status;
}

const core_command estimate_command = {
    "estimate", "estimate",
    "TASK",     "estimate a job's time, cost and memory on each device",
    TAKES_TASK, .needs = "a task, as in 'rt estimate generate -n 16e6'",
    .run = run};
