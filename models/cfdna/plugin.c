#include "rt/kit/plugin.h"

#include "driver/merge.h"
#include "report/page.h"

static rt_status merge(const rt_merge_request *request, bool *is_own, rt_error *error) {
    static const merge_format formats[] = {{PAGE_FORMAT, .combine = page_merge}, {.name = NULL}};
    return merge_with(formats, request, is_own, error);
}

static const rt_family family = {
    .size = sizeof family,
    .tasks =
        (const rt_task *const[]){&cfdna_generate, &cfdna_logits, &cfdna_score, &cfdna_train, NULL},
    .recognise = cfdna_recognise,
    .load = cfdna_load,
    .unload = kit_unload,
    .bundled_model = "../../../share/rt/cfdna-demo",
    .bundled_notice =
        "using the bundled demo model, not cfDNA-Gen's weights; --model PATH loads others",
    .merge = merge,
};

KIT_PLUGIN("cfdna", "cfDNA-Gen, a generator of cell-free DNA", &family)
