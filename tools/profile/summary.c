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

static figures figures_of(const summary *all, const profile_row *row) {
    const recorder *profile = all->profile;
    figures own = {.calls = (double)row->calls,
                   .seconds = fmax(0, row->seconds - row->hidden_seconds),
                   .hidden_seconds = row->hidden_seconds,
                   .flops = row->flops};
    memcpy(own.bytes, row->bytes, sizeof own.bytes);
    const double rate = category_multiplies(row->label.category)
                            ? profile->flops_per_second[row->label.precision]
                            : 0;
    for (int32_t band = 0; all->has_ceilings && band < INTENSITIES; band++) {
        own.ceiling_seconds += fmax(rate > 0 ? row->by_intensity[band].flops / rate : 0,
                                    row->by_intensity[band].bytes / profile->bytes_per_second);
    }
    own.lost_seconds = fmax(0, own.seconds - own.ceiling_seconds);
    return own;
}

typedef struct sorted_row {
    const profile_row *row;
    figures own;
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
    return order != 0 ? order : longer_first(a->own.seconds, b->own.seconds);
}

static size_t sort_category(const summary *all, int32_t category, sorted_row *sorted) {
    size_t count = 0;
    for (size_t i = 0; i < all->profile->rows.count; i++) {
        const profile_row *row = &all->profile->rows.items[i];
        if (row->label.category == category && i != HOST_WAIT &&
            (row->calls > 0 || row->seconds > 0)) {
            sorted[count++] = (sorted_row){row, figures_of(all, row), 0};
        }
    }
    for (sorted_row *each = sorted; each < sorted + count; each++) {
        for (const sorted_row *other = sorted; other < sorted + count; other++) {
            each->op_seconds +=
                is_same_op(&each->row->label, &other->row->label) ? other->own.seconds : 0;
        }
    }
    qsort(sorted, count, sizeof *sorted, compare_rows);
    return count;
}

static rt_status add_line(summary *all, summary_line line, rt_error *error) {
    summary_line *place = LIST_PUSH(&all->lines);
    if (place == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *place = line;
    return RT_OK;
}

static rt_status add_category(summary *all, int32_t category, sorted_row *sorted, rt_error *error) {
    const size_t count = sort_category(all, category, sorted);
    const size_t head = all->lines.count;
    RT_TRY(add_line(all, (summary_line){.depth = OF_CATEGORY, .category = category}, error));
    for (size_t op = 0, i = 0; i < count; i++) {
        const row_label *label = &sorted[i].row->label;
        if (i == 0 || !is_same_op(label, &sorted[i - 1].row->label)) {
            op = all->lines.count;
            RT_TRY(add_line(
                all, (summary_line){.depth = OF_OP, .category = category, .label = label}, error));
        }
        if (label->shape[0] != '\0') {
            RT_TRY(add_line(all, (summary_line){OF_SHAPE, category, label, sorted[i].own}, error));
        }
        figures_add(&all->lines.items[op].sum, &sorted[i].own);
        figures_add(&all->lines.items[head].sum, &sorted[i].own);
        figures_add(&all->total, &sorted[i].own);
    }
    return RT_OK;
}

rt_status summary_make(const recorder *profile, summary *made, rt_error *error) {
    static const int32_t order[] = {OP_PRODUCT, OP_ATTENTION, OP_ELEMENTWISE, OP_COPY,
                                    CATEGORY_HOST};
    *made = (summary){.profile = profile,
                      .wall_seconds = profile->changed - profile->began,
                      .waited_seconds = profile->rows.items[HOST_WAIT].seconds,
                      .has_ceilings = profile->bytes_per_second > 0};
    sorted_row *sorted = malloc(profile->rows.count * sizeof *sorted);
    rt_status status = sorted != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    for (size_t i = 0; status == RT_OK && i < COUNT_OF(order); i++) {
        status = add_category(made, order[i], sorted, error);
    }
    free(sorted);
    return status;
}
