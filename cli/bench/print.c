/* A report as text. */
#include "bench.h"

static bool ends_in(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* In the unit that the name ends in */
static const char *amount_text(const char *name, double amount, char text[RT_SIZE_TEXT]) {
    if (ends_in(name, "_bytes") && amount >= 0 && amount < 0x1p63) {
        return rt_size_text((uint64_t)amount, text);
    }
    const bool is_time = ends_in(name, "_seconds");
    const bool is_brief = is_time && amount < 0.1;
    amount *= is_brief ? 1000 : 1;
    snprintf(text, RT_SIZE_TEXT, amount >= 999.5 && amount < 1e15 ? "%.0f%s" : "%.3g%s", amount,
             is_brief  ? " ms"
             : is_time ? " s"
                       : "");
    return text;
}

static const char *amount_of(const json_t *report, const char *name, char text[RT_SIZE_TEXT]) {
    return amount_text(name, report_number(report, name), text);
}

static void print_speed(const json_t *report) {
    static const char name[] = "records_per_second";
    const json_t *spread = json_object_get(json_object_get(report, "spread"), name);
    char text[3][RT_SIZE_TEXT];
    printf("speed        %s %s a second", amount_of(report, name, text[0]),
           report_text(report, "unit"));
    if (report_number(report, "samples") > 1) {
        printf(": the median of %.0f samples, from %s to %s", report_number(report, "samples"),
               amount_text(name, report_number(spread, "least"), text[1]),
               amount_text(name, report_number(spread, "most"), text[2]));
    }
    putchar('\n');
}

/* The task's own times */
static void print_figures(json_t *report) {
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(report, "measurements"), name, value) {
        char text[RT_SIZE_TEXT];
        if (ends_in(name, "_seconds") && json_is_number(value) &&
            strcmp(name, "run_seconds") != 0 && strcmp(name, "latency_seconds") != 0 &&
            strcmp(name, "load_seconds") != 0) {
            printf("  %-26s %s\n", name, amount_of(report, name, text));
        }
    }
}

static void print_backend(json_t *report) {
    const char *unit = report_text(report, "unit");
    const double records = report_number(report, "records");
    char text[2][RT_SIZE_TEXT];
    if (report_text(report, "model")[0] != '\0') {
        printf("model        %s, %s, loaded in %.2f s\n", report_text(report, "model"),
               report_text(report, "precision"), report_number(report, "load_seconds"));
    }
    printf("device       %s: %s (%s)\n", report_text(report, "backend"),
           report_text(report, "device"), report_text(report, "device_detail"));
    printf("work         %.0f %s", records, unit);
    if (report_number(report, "batch") > 0) {
        printf(" at batch %.0f", report_number(report, "batch"));
    }
    if (report_number(report, "flops") > 0) {
        printf("; each %.3g GFLOP", report_number(report, "flops") / records / 1e9);
    }
    putchar('\n');
    print_speed(report);
    printf("latency      %s\n", amount_of(report, "latency_seconds", text[0]));
    if (!isnan(report_number(report, "acceptance_rate"))) {
        printf("speculation  %.1f%% of guesses accepted; %.2f tokens a forward pass\n",
               100 * report_number(report, "acceptance_rate"),
               report_number(report, "tokens_per_pass"));
    }
    if (!isnan(report_number(report, "share_of_ceiling"))) {
        printf("ceiling      %s %s a second, from %.0f GFLOP/s and %.1f GB/s\n",
               amount_of(report, "ceiling_records_per_second", text[0]), unit,
               report_number(report, "ceiling_flops_per_second") / 1e9,
               report_number(report, "ceiling_bytes_per_second") / 1e9);
        printf("share        %.1f%% of the ceiling\n",
               100 * report_number(report, "share_of_ceiling"));
    }
    printf("peak memory  %s on the host, %s on the device\n",
           amount_of(report, "peak_host_bytes", text[0]),
           amount_of(report, "peak_device_bytes", text[1]));
    print_figures(report);
    const json_t *limitations = json_object_get(report, "limitations");
    for (size_t i = 0; i < json_array_size(limitations); i++) {
        printf("%-13s%s\n", i == 0 ? "limitations" : "",
               json_string_value(json_array_get(limitations, i)));
    }
}

void print_report(json_t *report) {
    json_t *each;
    for (size_t i = 0; (each = report_at(report, i)) != NULL; i++) {
        printf("%s", i > 0 ? "\n" : "");
        print_backend(each);
    }
    for (size_t i = 0; report_at(report, 1) != NULL && (each = report_at(report, i)) != NULL; i++) {
        char text[2][RT_SIZE_TEXT];
        if (i == 0) {
            printf("\nbackend      precision  speed-up  %s a second\n", report_text(each, "unit"));
        }
        printf("%-13s%-11s%-10s%s\n", report_text(each, "backend"), report_text(each, "precision"),
               amount_of(each, "speedup", text[0]), amount_of(each, "records_per_second", text[1]));
    }
}

void print_budgets(json_t *report) {
    json_t *each;
    for (size_t i = 0; (each = report_at(report, i)) != NULL; i++) {
        const json_t *budgets = json_object_get(each, "budgets");
        for (size_t k = 0; k < json_array_size(budgets); k++) {
            const json_t *budget = json_array_get(budgets, k);
            const char *name = report_text(budget, "name");
            const double value = report_number(budget, "value");
            const bool is_most = !isnan(report_number(budget, "at_most"));
            char text[2][RT_SIZE_TEXT];
            if (k == 0) {
                printf("budgets on %s\n", report_text(each, "backend"));
            }
            printf("  %-11s%-35s %-10s at %s %s\n", report_text(budget, "result"), name,
                   isnan(value) ? "" : amount_text(name, value, text[0]),
                   is_most ? "most" : "least",
                   amount_text(name, report_number(budget, is_most ? "at_most" : "at_least"),
                               text[1]));
        }
    }
}
