#include "profile/summary.h"

#include <math.h>
#include <stdlib.h>

const char *category_key(int32_t category) {
    static const char *const keys[CATEGORIES] = {[OP_PRODUCT] = "matrix_products",
                                                 [OP_ATTENTION] = "attention",
                                                 [OP_ELEMENTWISE] = "elementwise",
                                                 [OP_COPY] = "copies",
                                                 [CATEGORY_HOST] = "host"};
    return keys[category];
}

void figures_add(figures *sum, const figures *part) {
    sum->calls += part->calls;
    sum->seconds += part->seconds;
    sum->hidden_seconds += part->hidden_seconds;
    sum->flops += part->flops;
    for (int32_t home = 0; home < HOME_COUNT; home++) {
        sum->bytes[home] += part->bytes[home];
    }
    sum->ceiling_seconds += part->ceiling_seconds;
    sum->lost_seconds += part->lost_seconds;
}

static figures figures_of(const summary *totals, const profile_row *row) {
    const recorder *profile = totals->profile;
    figures sum = {.calls = (double)row->calls,
                   .seconds = fmax(0, row->seconds - row->hidden_seconds),
                   .hidden_seconds = row->hidden_seconds,
                   .flops = row->flops};
    memcpy(sum.bytes, row->bytes, sizeof sum.bytes);
    const double rate = category_multiplies(row->label.category)
                            ? profile->flops_per_second[row->label.precision]
                            : 0;
    for (int32_t band = 0; totals->has_ceilings && band < INTENSITIES; band++) {
        sum.ceiling_seconds += fmax(rate > 0 ? row->by_intensity[band].flops / rate : 0,
                                    row->by_intensity[band].bytes / profile->bytes_per_second);
    }
    sum.lost_seconds = fmax(0, sum.seconds - sum.ceiling_seconds);
    return sum;
}

typedef struct sorted_row {
    const profile_row *row;
    figures sum;
    double op_seconds;
} sorted_row;

static bool is_same_op(const row_label *a, const row_label *b) {
    return a->category == b->category && strcmp(a->op, b->op) == 0;
}

static int longer_first(double a, double b) { return (a < b) - (a > b); }

static int compare_rows(const void *first, const void *second) {
    const sorted_row *a = first;
    const sorted_row *b = second;
    int order = longer_first(a->op_seconds, b->op_seconds);
    order = order != 0 ? order : strcmp(a->row->label.op, b->row->label.op);
    return order != 0 ? order : longer_first(a->sum.seconds, b->sum.seconds);
}

static size_t sort_category(const summary *totals, int32_t category, sorted_row *sorted) {
    size_t count = 0;
    for (size_t i = 0; i < totals->profile->rows.count; i++) {
        const profile_row *row = &totals->profile->rows.items[i];
        if (row->label.category == category && i != HOST_WAIT &&
            (row->calls > 0 || row->seconds > 0)) {
            sorted[count++] = (sorted_row){row, figures_of(totals, row), 0};
        }
    }
    for (sorted_row *each = sorted; each < sorted + count; each++) {
        for (const sorted_row *other = sorted; other < sorted + count; other++) {
            each->op_seconds +=
                is_same_op(&each->row->label, &other->row->label) ? other->sum.seconds : 0;
        }
    }
    qsort(sorted, count, sizeof *sorted, compare_rows);
    return count;
}

static rt_status add_line(summary *totals, summary_line line, rt_error *error) {
    summary_line *place = LIST_PUSH(&totals->lines);
    if (place == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *place = line;
    return RT_OK;
}

static rt_status add_category(summary *totals, int32_t category, sorted_row *sorted,
                              rt_error *error) {
    const size_t count = sort_category(totals, category, sorted);
    const size_t head = totals->lines.count;
    RT_TRY(add_line(totals, (summary_line){.depth = OF_CATEGORY, .category = category}, error));
    for (size_t op = 0, i = 0; i < count; i++) {
        const row_label *label = &sorted[i].row->label;
        if (i == 0 || !is_same_op(label, &sorted[i - 1].row->label)) {
            op = totals->lines.count;
            RT_TRY(add_line(totals,
                            (summary_line){.depth = OF_OP, .category = category, .label = label},
                            error));
        }
        if (label->shape[0] != '\0') {
            RT_TRY(
                add_line(totals, (summary_line){OF_SHAPE, category, label, sorted[i].sum}, error));
        }
        figures_add(&totals->lines.items[op].sum, &sorted[i].sum);
        figures_add(&totals->lines.items[head].sum, &sorted[i].sum);
        figures_add(&totals->total, &sorted[i].sum);
    }
    return RT_OK;
}

rt_status summary_make(const recorder *profile, summary *totals, rt_error *error) {
    static const int32_t order[] = {OP_PRODUCT, OP_ATTENTION, OP_ELEMENTWISE, OP_COPY,
                                    CATEGORY_HOST};
    *totals = (summary){.profile = profile,
                        .wall_seconds = profile->changed - profile->began,
                        .waited_seconds = profile->rows.items[HOST_WAIT].seconds,
                        .has_ceilings = profile->bytes_per_second > 0};
    sorted_row *sorted = malloc(profile->rows.count * sizeof *sorted);
    rt_status status = sorted != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    for (size_t i = 0; status == RT_OK && i < COUNT_OF(order); i++) {
        status = add_category(totals, order[i], sorted, error);
    }
    free(sorted);
    return status;
}
