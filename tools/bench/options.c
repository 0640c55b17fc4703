/* The options of rt bench and its subcommands. */
#include "runtime/options.h"
#include "bench/bench.h"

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

const rt_option *const bench_options[] = {&option_runs,
                                          &option_warmup_runs,
                                          &option_timing_only,
                                          &backends,
                                          &budget,
                                          &output,
                                          &option_json,
                                          NULL};
const rt_option *const budget_options[] = {&budget, &option_json, NULL};
const rt_option *const compare_options[] = {&threshold,          &rounds,      &runs_a_turn,
                                            &option_warmup_runs, &option_json, NULL};
const rt_option *const quality_options[] = {&token_file, &option_json, NULL};
