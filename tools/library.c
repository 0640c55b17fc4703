/* Makes one library of the core and the tools: the built-in commands' options, and the table of
 * functions that plugins call. */
#include "hub/hub.h"
#include "options.h"

const rt_option option_model_lora =
    RT_OPTION("lora", .placeholder = "FOLDER|ORG/NAME",
              .help = "a PEFT adapter to merge into the model: LoRA, rsLoRA or DoRA");
const rt_option option_model_base =
    RT_OPTION("base", .placeholder = "PATH|ORG/NAME",
              .help = "if the model is an adapter, its base, in place of the one that it names");

const rt_option option_pull_retries =
    RT_OPTION("retries", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "6", .least = 0,
              .most = 100, .help = "how often to try again after a temporary failure");

const rt_option option_check_ops =
    RT_OPTION("ops", .placeholder = "OP[,OP...]", .fallback = "all", .words = "all",
              .help = "the ops to check, or transfers, training, chains or model");
const rt_option option_check_bench =
    RT_OPTION("bench", .type = RT_OPTION_FLAG, .fallback = "false", .help = "time each op too");

static const rt_option merge_output =
    RT_OPTION("output", .letter = 'o', .placeholder = "FILE",
              .help = "write here instead of to standard output; .gz compresses");
static const rt_option quiet =
    RT_OPTION("quiet", .letter = 'q', .type = RT_OPTION_FLAG, .fallback = "false",
              .aliases = "no_progress", .help = "print no progress, notes or summary");
static const rt_option profile = RT_OPTION("profile", .type = RT_OPTION_FLAG, .fallback = "false",
                                           .help = "after a task, print where its time went");
static const rt_option profile_json =
    RT_OPTION("profile_json", .placeholder = "FILE", .help = "write a task's profile as JSON");
static const rt_option profile_trace =
    RT_OPTION("profile_trace", .placeholder = "FILE", .help = "write a task's trace, for Perfetto");
static const rt_option option_json = RT_OPTION("json", .type = RT_OPTION_FLAG, .fallback = "false",
                                               .help = "print JSON instead of text");

static const rt_option *const runtime_options[] = {&option_backend,
                                                   &option_device,
                                                   &option_precision,
                                                   &option_cache_precision,
                                                   &option_threads,
                                                   &option_memory_limit,
                                                   &option_plugin_path,
                                                   &option_plugin,
                                                   &option_expand,
                                                   &quiet,
                                                   &profile,
                                                   &profile_json,
                                                   &profile_trace,
                                                   NULL};

/* rt bench and its subcommands */

#define RUNS(usual, text)                                                                          \
    RT_OPTION("runs", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = (usual),          \
              .least = 1, .most = 1000, .help = (text))

const rt_option option_runs = RUNS("5", "how often to time the task");
const rt_option option_warmup_runs =
    RT_OPTION("warmup_runs", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "1",
              .most = 1000, .help = "how often to run it first, untimed");
const rt_option option_timing_only =
    RT_OPTION("timing_only", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "measure no ceilings, and hash no files");
static const rt_option backends =
    RT_OPTION("backends", .placeholder = "NAME[:DEVICE],...|all", .words = "all",
              .help = "time each of these, and give its speed-up over the first");
static const rt_option budget = RT_OPTION("budget", .placeholder = "FILE.ini",
                                          .help = "fail unless the report is within these");
static const rt_option output =
    RT_OPTION("output", .letter = 'o', .placeholder = "FILE.json", .is_output = true,
              .help = "for the report; by default efficiency_report.json, or none with --json");

static const rt_option threshold =
    RT_OPTION("threshold", .type = RT_OPTION_NUMBER, .placeholder = "PERCENT", .fallback = "5",
              .most = 1000, .help = "the slowdown to allow");
static const rt_option rounds =
    RT_OPTION("rounds", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "60", .least = 6,
              .most = 1000, .help = "the most turns that each build gets");
static const rt_option runs_a_turn = RUNS("3", "the runs in a turn, of which the fastest counts");

static const rt_option token_file = RT_OPTION(
    "token_file", .placeholder = "FILE", .help = "run the task with each line as its --tokens");
static const rt_option label =
    RT_OPTION("label", .placeholder = "KEY", .fallback = "CLNSIG",
              .help = "the INFO key that labels variants, for the AUROC");
static const rt_option positive =
    RT_OPTION("positive", .placeholder = "WORD[,...]",
              .help = "the labels of harmful variants; by default ClinVar's, 1 and true");
static const rt_option negative =
    RT_OPTION("negative", .placeholder = "WORD[,...]",
              .help = "the labels of harmless variants; by default ClinVar's, 0 and false");

static const rt_option *const bench_options[] = {&option_runs,
                                                 &option_warmup_runs,
                                                 &option_timing_only,
                                                 &backends,
                                                 &budget,
                                                 &output,
                                                 &option_json,
                                                 NULL};
static const rt_option *const budget_options[] = {&budget, &option_json, NULL};
static const rt_option *const compare_options[] = {&threshold,          &rounds,      &runs_a_turn,
                                                   &option_warmup_runs, &option_json, NULL};
static const rt_option *const quality_options[] = {&token_file, &label,       &positive, &negative,
                                                   &budget,     &option_json, NULL};

/* rt estimate */

const rt_option option_devices = RT_OPTION(
    "devices", .placeholder = "FILE", .help = "the table of devices, in place of conf/devices.ini");
const rt_option option_measured =
    RT_OPTION("measured", .placeholder = "REPORT[,...]",
              .help = "reports of rt bench, whose efficiencies replace the assumed ones");

static const rt_option *const estimate_options[] = {&option_devices, &option_measured, &option_json,
                                                    NULL};

static const builtin_section sections[] = {
    {"runtime", runtime_options},
    {"model",
     (const rt_option *const[]){&option_model_path, &option_model_lora, &option_model_base, NULL}},
    {"pull", (const rt_option *const[]){&option_pull_retries, NULL}},
    {"merge", (const rt_option *const[]){&merge_output, NULL}},
    {"models", (const rt_option *const[]){&option_json, NULL}},
    {"plugins", (const rt_option *const[]){&option_json, NULL}},
    {"check_backend",
     (const rt_option *const[]){&option_check_ops, &option_check_bench, &option_json, NULL}},
    {"bench", bench_options},
    {"bench_check", budget_options},
    {"bench_compare", compare_options},
    {"bench_quality", quality_options},
    {"estimate", estimate_options},
    {NULL, NULL},
};

#define HOST_ENTRY(keyword, result, name, parameters, arguments) rt_##name,
static const rt_host host = {sizeof host, RT_ABI_MAJOR, RT_ABI_MINOR,
                             RT_HOST_FUNCTIONS(HOST_ENTRY)};

static const runtime_library library = {&host, sections, hub_open_model};

const rt_option *const *rt_core_options(const char *section) {
    return builtin_options(&library, section);
}

rt_status rt_runtime_open(const rt_config *config, const rt_observer *observer,
                          rt_runtime **runtime, rt_error *error) {
    return runtime_open(&library, config, observer, runtime, error);
}
