/* Joining matrices side by side. */
#include "check/cases.h"

static rt_value build(trial *test, const void *context) {
    const view *parts = context;
    rt_value inputs[RT_JOIN_PARTS];
    for (size_t i = 0; i < RT_JOIN_PARTS; i++) {
        inputs[i] = given_view(test, &parts[i]);
    }
    return rt_graph_add(test->graph, RT_OP_JOIN, inputs, RT_JOIN_PARTS, &(rt_attributes){{0}});
}

void check_join(void) {
    /* rows, margin, and the widths, with −1 for a part that is left out */
    static const int64_t sizes[][2 + RT_JOIN_PARTS] = {
        {0, 0, 4, 4, -1, -1},      {5, 0, 1, 1, -1, -1},   {70, 0, 64, 16, 16, -1},
        {3, 8, 8, 24, 8, 40},      {4, 3, 7, 33, 2, 5},    {6, 4, 12, 0, 20, -1},
        {2, 0, 1030, 768, -1, -1}, {1, 0, 9000, 3, 1, 256}};
    for (size_t choice = 0; choice < COUNT_OF(sizes); choice++) {
        const int64_t rows = sizes[choice][0];
        const int64_t *widths = sizes[choice] + 2;
        int64_t width = 0;
        for (size_t i = 0; i < RT_JOIN_PARTS && widths[i] >= 0; i++) {
            width += widths[i];
        }
        double *expected = kept(rows * width, sizeof *expected);
        view parts[RT_JOIN_PARTS] = {{.wide = NULL}};
        int64_t start = 0;
        for (size_t i = 0; i < RT_JOIN_PARTS && widths[i] >= 0; start += widths[i++]) {
            const float *part = random_floats(rows * widths[i]);
            parts[i] = view_of(part, RT_SHAPE(rows, widths[i]), sizes[choice][1], false);
            for (int64_t k = 0; k < rows * widths[i]; k++) {
                expected[k / widths[i] * width + start + k % widths[i]] = part[k];
            }
        }
        check_close(trial_run(build, parts, rows * width), expected, rows * width, 0);
        forget();
    }
}
