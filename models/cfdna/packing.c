#include "packing.h"

#include "rt/ops.h"

static rt_value count(rt_graph *graph, rt_value flags) {
    return rt_reduce(graph, RT_BINARY_ADD, flags);
}

packing pack_rows(rt_graph *graph, rt_value ranks, int64_t room) {
    const int64_t reads = rt_extent(graph, ranks, 0);
    const int64_t rows = rt_extent(graph, ranks, 1);
    const rt_value most = rt_integer(graph, room);
    const rt_value none = rt_integer(graph, -1);

    /* The rows up to each rank, summed in two stages so that no line is very long */
    const rt_value limits =
        rt_reshape(graph, rt_range(graph, NEVER_RUN), RT_SHAPE(NEVER_RUN, 1, 1));
    rt_value totals = count(graph, rt_less_equal(graph, rt_transpose(graph, ranks, 0, 1), limits));
    totals = count(graph, rt_reshape(graph, totals, RT_SHAPE(NEVER_RUN, rows)));
    totals = rt_reshape(graph, totals, RT_SHAPE(NEVER_RUN));

    /* All rows below rank `cut` fit. Those of that rank fill what is left, in the reads' order. */
    const rt_value cut =
        count(graph, rt_less_equal(graph, rt_slice(graph, totals, 0, 0, NEVER_RUN - 1), most));
    const rt_value sure =
        rt_reshape(graph, count(graph, rt_less(graph, ranks, cut)), RT_SHAPE(reads));
    const rt_value tied =
        rt_reshape(graph, count(graph, rt_equal(graph, ranks, cut)), RT_SHAPE(reads));
    const rt_value sure_ends = rt_prefix_sum(graph, sure);
    const rt_value tied_ends = rt_prefix_sum(graph, tied);
    const rt_value left = rt_subtract(graph, most, rt_slice(graph, sure_ends, 0, reads - 1, 1));
    const rt_value given_before = rt_min(graph, rt_subtract(graph, tied_ends, tied), left);
    const rt_value starts = rt_add(graph, rt_subtract(graph, sure_ends, sure), given_before);

    packing made;
    made.lengths = rt_add(graph, sure, rt_min(graph, tied, rt_subtract(graph, left, given_before)));
    const rt_value steps = rt_range(graph, rows);
    const rt_value has_place = rt_less(graph, steps, rt_column(graph, made.lengths));
    made.places = rt_select(graph, has_place, rt_add(graph, rt_column(graph, starts), steps), none);
    made.places = rt_reshape(graph, made.places, RT_SHAPE(reads * rows));
    made.sources = rt_scatter(graph, rt_broadcast(graph, none, RT_SHAPE(room)), 0, made.places,
                              rt_range(graph, reads * rows), false);
    return made;
}
