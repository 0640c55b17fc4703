/* Gather and scatter, with equal and stray indices. */
#include "check/ops/operand.h"

typedef struct indexing {
    int64_t rows, columns; /* of the table */
    int32_t axis, entries;
    rt_dtype dtype;
} indexing;

/* The last is more than a device may reach at once. */
static const indexing shapes[] = {{3, 4, 0, 0, RT_F32},     {3, 301, 1, 301, RT_I32},
                                  {270, 5, 1, 5, RT_F32},   {7, 9, 0, 12, RT_BF16},
                                  {1, 99, 1, 70, RT_BF16},  {500, 2, 0, 900, RT_I32},
                                  {2100, 67, 0, 40, RT_F32}};

static void check_indexing(indexing at, rt_op op, bool accumulate) {
    at.dtype = at.dtype == RT_BF16 && !has_precision(RT_PRECISION_BF16) ? RT_F32 : at.dtype;
    const int32_t most = at.dtype == RT_I32 ? 1000000000 : 99;
    rt_shape shape = RT_SHAPE(at.rows, at.columns);
    const int32_t limit = (int32_t)shape.extent[at.axis];
    const operand x = random_wholes(at.dtype, shape, false, -most, most);
    shape.extent[at.axis] = at.entries;
    const operand index = random_wholes(RT_I32, shape, true, -1, limit + 1);
    const operand updates = random_wholes(at.dtype, shape, false, -most, most);
    const double *places = elements_of(&index);
    double *table = elements_of(&x);
    double *entries = elements_of(&updates);
    for (int64_t i = 0; i < rt_shape_count(&shape); i++) {
        const int64_t place = (int64_t)places[i];
        const int64_t within = at.axis == 0 ? place * at.columns + i % at.columns
                                            : i / at.entries * at.columns + place;
        const bool is_real = place >= 0 && place < limit;
        if (op == RT_OP_GATHER) {
            entries[i] = is_real ? table[within] : 0;
        } else if (is_real) {
            table[within] = entries[i] + (accumulate ? table[within] : 0);
        }
    }
    const call gather = {RT_OP_GATHER, {.index = {at.axis, false}}, {x, index}};
    const call scatter = {RT_OP_SCATTER, {.index = {at.axis, accumulate}}, {x, index, updates}};
    if (op == RT_OP_GATHER) {
        expect_elements(gather, at.dtype, entries, rt_shape_count(&shape));
    } else {
        expect_elements(scatter, at.dtype, table, at.rows * at.columns);
    }
}

/* Runs of neighbours: within a row, over its end, and before its start */
#define NEIGHBOURS as_matrix((operand)INTEGERS(1, 2, 2, 3, -1, 0), 3, false)
#define NINE as_matrix((operand)FLOATS(1, 2, 3, 4, 5, 6, 7, 8, 9), 3, false)

void check_gather(void) {
    const operand x = as_matrix((operand)FLOATS(1, 2, 3, 4, 5, 6), 2, false);
    const operand across = as_matrix((operand)INTEGERS(2, 2, -1, 0, 3, 1), 2, false);
    const operand down = as_matrix((operand)INTEGERS(1, 1, 2, 0, 0, -1), 2, true);
    expect((call){RT_OP_GATHER, {.index = {1, false}}, {x, across}},
           (operand)FLOATS(3, 3, 0, 4, 0, 5));
    expect((call){RT_OP_GATHER, {.index = {0, false}}, {x, down}},
           (operand)FLOATS(4, 0, 3, 4, 2, 0));
    expect((call){RT_OP_GATHER, {.index = {1, false}}, {NINE, NEIGHBOURS}},
           (operand)FLOATS(2, 3, 6, 0, 0, 7));
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        check_indexing(shapes[i], RT_OP_GATHER, false);
    }
}

enum { SET_ROWS = 50, SET_WIDTH = 37, UPDATES = 70 };

static rt_value build_set_rows(trial *test, const void *context) {
    const operand *in = context;
    const rt_value table = given_floats(test, in[0].data, in[0].shape);
    const rt_value rows = given_integers(test, in[1].data, in[1].shape);
    return rt_set_rows(test->graph, table, rows, given_floats(test, in[2].data, in[2].shape));
}

/* All columns have the same indices, of which many are equal. */
static void whole_rows_are_set(void) {
    const operand in[] = {random_operand(RT_SHAPE(SET_ROWS, SET_WIDTH), false),
                          random_wholes(RT_I32, RT_SHAPE(UPDATES), false, -1, SET_ROWS + 1),
                          random_operand(RT_SHAPE(UPDATES, SET_WIDTH), false)};
    double *table = elements_of(&in[0]);
    const double *updates = elements_of(&in[2]);
    for (int32_t i = 0; i < UPDATES * SET_WIDTH; i++) {
        const int32_t row = ((const int32_t *)in[1].data)[i / SET_WIDTH];
        if (row >= 0 && row < SET_ROWS) {
            table[row * SET_WIDTH + i % SET_WIDTH] = updates[i];
        }
    }
    const int64_t count = rt_shape_count(&in[0].shape);
    check_close(trial_run(build_set_rows, in, count), table, count, 0);
}

void check_scatter(void) {
    const operand x = as_matrix((operand)FLOATS(1, 2, 3, 4, 5, 6), 2, false);
    const operand across = as_matrix((operand)INTEGERS(2, 2, -1, 0, 3, 1), 2, false);
    const operand down = as_matrix((operand)INTEGERS(1, 1, 2, 0, 0, -1), 2, true);
    const operand updates = as_matrix((operand)FLOATS(10, 20, 30, 40, 50, 60), 2, false);
    expect((call){RT_OP_SCATTER, {.index = {1, false}}, {x, across, updates}},
           (operand)FLOATS(1, 2, 20, 40, 60, 6));
    expect((call){RT_OP_SCATTER, {.index = {1, true}}, {x, across, updates}},
           (operand)FLOATS(1, 2, 33, 44, 65, 6));
    expect((call){RT_OP_SCATTER, {.index = {0, false}}, {x, down, updates}},
           (operand)FLOATS(1, 50, 30, 40, 5, 6));
    expect((call){RT_OP_SCATTER, {.index = {0, true}}, {x, down, updates}},
           (operand)FLOATS(1, 52, 33, 54, 5, 6));
    const operand pairs = as_matrix((operand)FLOATS(10, 20, 30, 40, 50, 60), 3, false);
    expect((call){RT_OP_SCATTER, {.index = {1, false}}, {NINE, NEIGHBOURS, pairs}},
           (operand)FLOATS(1, 10, 20, 4, 5, 30, 60, 8, 9));
    expect((call){RT_OP_SCATTER, {.index = {1, true}}, {NINE, NEIGHBOURS, pairs}},
           (operand)FLOATS(1, 12, 23, 4, 5, 36, 67, 8, 9));
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        check_indexing(shapes[i], RT_OP_SCATTER, false);
        if (shapes[i].dtype == RT_F32) {
            check_indexing(shapes[i], RT_OP_SCATTER, true);
        }
    }
    whole_rows_are_set();
}
