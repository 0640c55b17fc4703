/* rt score with Carbon alone. */
#include "scoring.h"
#include "tasks.h"

static const rt_option option_method =
    RT_OPTION("method", .type = RT_OPTION_WORD, .fallback = "displacement",
              .words = "displacement|likelihood",
              .help = "how far the state moves, or log p(reference) - log p(variant)");
static const rt_option option_layer = RT_OPTION(
    "layer", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "auto", .words = "auto",
    .least = -MOST_LAYERS, .most = MOST_LAYERS,
    .help = "the blocks that the state has been through; auto is 20, or all if there are fewer");

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    const llama *model = &network->model;
    const rt_setting layer = rt_config_get(job->config, "score", &option_layer);
    scoring asked = {
        .network = model,
        .is_likelihood = rt_config_get(job->config, "score", &option_method).word == 1,
        .depth = llama_usual_depth(model),
        .how = {STATE_RAW, (int32_t)rt_config_get(job->config, "score", &window_radius).integer}};
    if (layer.word < 0) {
        RT_TRY(llama_depth(model, layer.integer, layer.origin, &asked.depth, error));
    }
    asked.depth = asked.is_likelihood ? (int32_t)model->layers : asked.depth;
    return scoring_run(&asked, job, error);
}

const rt_task carbon_score = {
    .size = sizeof(rt_task),
    .name = "score",
    .summary = "score variants against a reference",
    .options = (const rt_option *const[]){&option_method, &option_layer, &window_radius,
                                          SCORING_OPTIONS, NULL},
    .precision = RT_PRECISION_F32,
    .run = run,
};
