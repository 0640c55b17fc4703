/* The core's own options. */
#include "runtime/runtime.h"

const rt_option option_backend =
    RT_OPTION("backend", .placeholder = "NAME[,NAME...]", .fallback = "auto",
              .help = "the backend, or a list to try in order; auto takes the best here");
const rt_option option_device =
    RT_OPTION("device", .placeholder = "N|NAME", .fallback = "0",
              .help = "which of the backend's devices, by number or by a part of its name");
/* The words are in the order of rt_precision. */
const rt_option option_precision =
    RT_OPTION("precision", .type = RT_OPTION_WORD, .words = "f32|bf16|int8|int4",
              .help = "how weights and the cache are held; each command has its own default");
const rt_option option_cache_precision =
    RT_OPTION("cache_precision", .type = RT_OPTION_WORD, .words = "f32|bf16|int8",
              .help = "how the cache is held, if not as the weights are");
const rt_option option_threads =
    RT_OPTION("threads", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1024, .help = "CPU threads");
const rt_option option_memory_limit =
    RT_OPTION("memory_limit", .type = RT_OPTION_BYTES, .placeholder = "SIZE", .fallback = "auto",
              .words = "auto", .help = "the most device memory to use, such as 8G");
const rt_option option_plugin_path = RT_OPTION("plugin_path", .placeholder = "DIR[:DIR...]",
                                               .help = "more folders to find plugins in");
const rt_option option_plugin =
    RT_OPTION("plugin", .placeholder = "FILE", .help = "a plugin to load before all others");
const rt_option option_expand =
    RT_OPTION("expand", .placeholder = "OP[,OP...]", .fallback = "none", .words = "none|all",
              .help = "composite ops to run as primitives, or all, to check a backend");
const rt_option option_model_path =
    RT_OPTION("path", .placeholder = "PATH",
              .help = "a folder, a weight file, or ORG/NAME[@REVISION] on the Hugging Face Hub");
const rt_option option_pull_retries =
    RT_OPTION("retries", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "6", .least = 0,
              .most = 100, .help = "how often to try again after a failure that may pass");

const rt_option option_check_ops =
    RT_OPTION("ops", .placeholder = "OP[,OP...]", .fallback = "all", .words = "all",
              .help = "the ops to check, or transfers, training, chains or model");
const rt_option option_check_bench =
    RT_OPTION("bench", .type = RT_OPTION_FLAG, .fallback = "false", .help = "time each op too");

static const rt_option token_file = RT_OPTION(
    "token_file", .placeholder = "FILE", .help = "run the task with each line as its --tokens");
static const rt_option quiet =
    RT_OPTION("quiet", .letter = 'q', .type = RT_OPTION_FLAG, .fallback = "false",
              .aliases = "no_progress", .help = "print no progress or notes");
static const rt_option json = RT_OPTION("json", .type = RT_OPTION_FLAG, .fallback = "false",
                                        .help = "print JSON instead of text");

const rt_option *const *rt_core_options(const char *section) {
    static const rt_option *const runtime[] = {&option_backend,
                                               &option_device,
                                               &option_precision,
                                               &option_cache_precision,
                                               &option_threads,
                                               &option_memory_limit,
                                               &option_plugin_path,
                                               &option_plugin,
                                               &option_expand,
                                               &quiet,
                                               NULL};
    static const rt_option *const model[] = {&option_model_path, NULL};
    static const rt_option *const pull[] = {&option_pull_retries, NULL};
    static const rt_option *const report[] = {&json, NULL};
    static const rt_option *const check[] = {&option_check_ops, &option_check_bench, &json, NULL};
    static const rt_option *const quality[] = {&token_file, &json, NULL};
    if (strcmp(section, "bench_quality") == 0) {
        return quality;
    }
    if (strcmp(section, "check_backend") == 0) {
        return check;
    }
    if (strcmp(section, "pull") == 0) {
        return pull;
    }
    if (strcmp(section, "runtime") == 0) {
        return runtime;
    }
    if (strcmp(section, "model") == 0) {
        return model;
    }
    return strcmp(section, "plugins") == 0 || strcmp(section, "bench") == 0 ? report : NULL;
}

const char *rt_precision_name(rt_precision precision) {
    static const char *const names[] = {"f32", "bf16", "int8", "int4"};
    return (size_t)precision < COUNT_OF(names) ? names[precision] : NULL;
}
