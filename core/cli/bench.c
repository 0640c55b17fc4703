/* rt bench TASK */
#include "cli.h"

#include <inttypes.h>

static bool is_figure(const rt_bench *bench, const rt_figure *figure) {
    return figure < bench->figures + RT_MOST_FIGURES && figure->name != NULL;
}

static json_t *describe(const char *task, const rt_bench *bench) {
    json_t *report = json_pack(
        "{s:i, s:s, s:s, s:o, s:s, s:o, s:s, s:s, s:s, s:I, s:I, s:I, s:i}", "format_version", 1,
        "rt_version", rt_version(), "task", task, "model", json_text(bench->model), "backend",
        bench->backend, "device", json_text(bench->device), "precision", bench->precision,
        "cache_precision", bench->cache_precision, "unit", bench->unit, "records",
        (json_int_t)bench->records, "batch", (json_int_t)bench->batch, "peak_host_bytes",
        (json_int_t)bench->peak_host_bytes, "expansions", (int)bench->expansions);
    const struct {
        const char *key;
        double value;
    } figures[] = {
        {"records_per_second", (double)bench->records / bench->run_seconds},
        {"ceiling_records_per_second", (double)bench->records / bench->ceiling_seconds},
        {"share_of_ceiling", bench->ceiling_seconds / bench->run_seconds},
        {"load_seconds", bench->load_seconds},
        {"run_seconds", bench->run_seconds},
        {"flops", bench->flops},
        {"weight_bytes", bench->weight_bytes},
        {"cache_bytes", bench->cache_bytes},
        {"ceiling_flops_per_second", bench->flops_per_second},
        {"ceiling_bytes_per_second", bench->bytes_per_second},
        {"tokens_per_pass", (double)bench->tokens / (double)bench->passes},
        {"acceptance_rate", (double)bench->accepted / (double)bench->guesses},
    };
    for (size_t i = 0; i < sizeof figures / sizeof figures[0]; i++) {
        json_set_figure(report, figures[i].key, figures[i].value);
    }
    json_t *more = json_object();
    for (const rt_figure *each = bench->figures; is_figure(bench, each); each++) {
        json_object_set_new(more, each->name,
                            json_pack("{s:f, s:o}", "value", each->value, "budget",
                                      each->budget > 0 ? json_real(each->budget) : json_null()));
    }
    json_object_set_new(report, "figures", more);
    return report;
}

static const char *amount_text(double amount, bool is_bytes, char text[RT_SIZE_TEXT]) {
    snprintf(text, RT_SIZE_TEXT, "%.3g s", amount);
    return is_bytes ? rt_size_text((uint64_t)amount, text) : text;
}

static void print_figure(const rt_figure *figure) {
    const char *unit = strrchr(figure->name, '_');
    const bool is_bytes = unit != NULL && strcmp(unit, "_bytes") == 0;
    char label[64];
    snprintf(label, sizeof label, "%.*s", unit != NULL ? (int)(unit - figure->name) : 60,
             figure->name);
    for (char *at = label; (at = strchr(at, '_')) != NULL;) {
        *at = ' ';
    }
    char text[RT_SIZE_TEXT];
    printf("  %-20s %s", label, amount_text(figure->value, is_bytes, text));
    if (figure->budget > 0) {
        printf(", %s the budget of %s", figure->value <= figure->budget ? "within" : "OVER",
               amount_text(figure->budget, is_bytes, text));
    }
    putchar('\n');
}

static void print_text(const rt_bench *bench) {
    const double records = (double)bench->records;
    char size[RT_SIZE_TEXT];
    printf("model        %s, %s, loaded in %.2f s\n", bench->model, bench->precision,
           bench->load_seconds);
    printf("device       %s: %s\n", bench->backend, bench->device);
    printf("work         %" PRIu64 " %s at batch %" PRId64
           "; each %.3g GFLOP and %s of cache reads\n",
           bench->records, bench->unit, bench->batch, bench->flops / records / 1e9,
           rt_size_text((uint64_t)(bench->cache_bytes / records), size));
    printf("speed        %.2f %s a second\n", records / bench->run_seconds, bench->unit);
    if (bench->guesses > 0) {
        printf("speculation  %.1f%% of guesses accepted; %.2f tokens a pass\n",
               100 * (double)bench->accepted / (double)bench->guesses,
               (double)bench->tokens / (double)bench->passes);
    }
    if (bench->ceiling_seconds > 0) {
        printf("ceiling      %.2f %s a second, from %.0f GFLOP/s and %.1f GB/s\n",
               records / bench->ceiling_seconds, bench->unit, bench->flops_per_second / 1e9,
               bench->bytes_per_second / 1e9);
        printf("share        %.1f%% of the ceiling\n",
               100 * bench->ceiling_seconds / bench->run_seconds);
    }
    printf("peak memory  %s\n", rt_size_text(bench->peak_host_bytes, size));
    for (const rt_figure *each = bench->figures; is_figure(bench, each); each++) {
        print_figure(each);
    }
}

rt_status command_bench(rt_runtime *runtime, const char *task, bool as_json, rt_error *error) {
    rt_bench bench = {.size = sizeof bench};
    RT_TRY(rt_bench_run(runtime, task, NULL, &bench, error));
    if (bench.records == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "there were no %s to time", bench.unit);
    }
    if (as_json) {
        return print_json(describe(task, &bench), error);
    }
    print_text(&bench);
    return RT_OK;
}
