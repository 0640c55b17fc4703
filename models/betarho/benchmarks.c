/* The standard inputs of `rt bench score` and `rt bench train`: helices, each shaken a little. */
#include "driver/standard_input.h"
#include "model.h"

#include <math.h>

static rt_status give_helices(const rt_benchmark_input *to, const char *key, uint64_t stream,
                              rt_error *error) {
    enum { CHAINS = 32, RESIDUES = 100 };
    const double radius = 8.7; /* of C1′ in A-RNA, in ångströms and radians */
    const double rise = 2.81;
    const double twist = 0.571;
    buffer text = {0};
    buffer_print(&text, "ID,resname,resid,x_1,y_1,z_1\n");
    for (int i = 0; i < CHAINS * RESIDUES; i++) {
        const int at = i % RESIDUES + 1;
        const double out = radius + (double)standard_draw(stream, (uint64_t)i, 2000) / 1000;
        buffer_print(&text, "helix%d_%d,%c,%d,%.3f,%.3f,%.3f\n", i / RESIDUES, at,
                     "ACGU"[standard_draw(0, (uint64_t)i, 4)], at, out * cos(at * twist),
                     out * sin(at * twist), at * rise);
    }
    return standard_give(to, key, true, &text, error);
}

rt_status betarho_score_input(const rt_network *network, const rt_benchmark_input *to,
                              rt_error *error) {
    (void)network;
    if (to->is_given(to, "input") || to->is_given(to, "truth")) {
        return RT_OK;
    }
    RT_TRY(give_helices(to, "input", 1, error));
    return give_helices(to, "truth", 2, error);
}

rt_status betarho_train_input(const rt_network *network, const rt_benchmark_input *to,
                              rt_error *error) {
    (void)network;
    return give_helices(to, "data", 1, error);
}
