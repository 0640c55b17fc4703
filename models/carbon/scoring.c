#include "scoring.h"

#include "driver/standard_input.h"
#include "variants/bcf.h"

#include <inttypes.h>
#include <math.h>

const rt_option scoring_window =
    RT_OPTION("window_size", .type = RT_OPTION_INTEGER, .placeholder = "BASES", .fallback = "12288",
              .least = 6, .most = 1 << 20, .help = "what the model sees round a variant");
const rt_option scoring_cache =
    RT_OPTION("cache", .is_output = true, .placeholder = "DIR",
              .help = "a variant cache, which keeps the model's work for later runs");
const rt_option scoring_cache_size =
    RT_OPTION("cache_size", .type = RT_OPTION_BYTES, .placeholder = "SIZE", .fallback = "10G",
              .help = "past this, the variant cache drops what was used longest ago");
const rt_option scoring_batch_size =
    RT_OPTION("batch_size", .type = RT_OPTION_INTEGER, .placeholder = "N", .least = 1,
              .most = INT32_MAX, .help = "geno-lewm-score's; it has no effect, there or here");
const rt_option scoring_progress = RT_OPTION("progress", .type = RT_OPTION_FLAG, .fallback = "true",
                                             .help = "geno-lewm-score's; it has no effect");

enum { WINDOW = 1024 /* records in flight */, MOST_HELD_BYTES = 64 << 20 };

typedef struct job_state {
    const scoring *asked;
    calls input;
    scorer scores;
    cost_cursor cursor;
    annotation output;
    buffer header;
    bcf_writer *binary; /* if the output is BCF */
    size_t held_bytes;  /* a line with many samples is long */
    uint64_t skipped;   /* ALTs */
} job_state;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    job_state *state = context;
    call *variant = next->data;
    rt_status status = calls_read(&state->input, variant, error);
    if (status == RT_OK && state->binary != NULL && variant->line.fields[0] != NULL) {
        status = bcf_writer_check(state->binary, &variant->line, error);
    }
    if (status != RT_OK) {
        call_free(variant);
        return status;
    }
    *end = variant->line.fields[0] == NULL;
    next->origin = source_origin(state->input.from, variant->line.number);
    state->held_bytes += variant->line.size;
    for (int32_t i = 0; i < variant->count; i++) {
        const bool is_usable = variant->alleles[i].reason == SKIP_NONE;
        next->cost += is_usable
                          ? scorer_cost(&state->scores, &variant->alleles[i].change, &state->cursor)
                          : 0;
        state->skipped += !is_usable;
        if (is_usable && !next->is_skipped) {
            scorer_submit(&state->scores, &variant->alleles[i]);
        }
    }
    return RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    job_state *state = context;
    state->cursor = (cost_cursor){0};
    return calls_rewind(&state->input, error);
}

static bool is_full(void *context) {
    const job_state *state = context;
    return state->scores.waiting_count >= WINDOW || state->held_bytes >= MOST_HELD_BYTES;
}

static double displacement(const allele_result *each, int64_t width) {
    double squares = 0;
    for (int64_t i = 0; i < width; i++) {
        squares += (each->after[i] - each->before[i]) * (each->after[i] - each->before[i]);
    }
    return sqrt(squares);
}

static rt_status score_batch(const scoring *asked, scorer *scores, rt_error *error) {
    const allele_result *results = NULL;
    size_t count;
    RT_TRY(scorer_advance(scores, &results, &count, error));
    for (size_t i = 0; i < count; i++) {
        const allele_result *each = &results[i];
        each->of->score = asked->is_likelihood ? *each->before - *each->after
                                               : displacement(each, asked->network->width);
        each->of->is_scored = true;
    }
    return asked->surprise != NULL && count > 0
               ? asked->surprise->score(asked->surprise->context, results, count, error)
               : RT_OK;
}

static rt_status advance(void *context, rt_error *error) {
    job_state *state = context;
    return score_batch(state->asked, &state->scores, error);
}

static rt_status check(void *context, record *pending, rt_error *error) {
    (void)context;
    (void)error;
    const call *variant = pending->data;
    pending->done = true;
    for (int32_t i = 0; i < variant->count; i++) {
        pending->done = pending->done &&
                        (variant->alleles[i].is_scored || variant->alleles[i].reason != SKIP_NONE);
    }
    return RT_OK;
}

static void emit(void *context, const record *finished, result_sink *out) {
    annotate_emit(&((job_state *)context)->output, finished->data, out);
}

static void write_json_lines(void *context, const record *finished, buffer *text) {
    annotate_json_lines(&((job_state *)context)->output, finished->data, text);
}

static void write_vcf(void *context, const record *finished, buffer *text) {
    annotate_vcf_line(&((job_state *)context)->output, finished->data, text);
}

static void write_bcf(void *context, const record *finished, buffer *bytes) {
    bcf_writer_add(((job_state *)context)->binary, finished->data, bytes);
}

/* Only the score decides which formats fit. The other fields depend on the format. */
static rt_status choose_format(const rt_job *job, driver_file *file, rt_error *error) {
    static const result_writer writers[] = {{"vcf", .write = write_vcf},
                                            {"bcf", .write = write_bcf},
                                            {"jsonl", .write = write_json_lines},
                                            {0}};
    static const result_field score[] = {{"rt_score", .type = RT_FIELD_F64}, {0}};
    *file = (driver_file){.fields = score,
                          .writers = writers,
                          .usual = job_setting(job, calls_vcf.key).given ? "vcf" : "tsv"};
    return results_choose(file, job, error);
}

bool scoring_writes_json_lines(const rt_job *job) {
    driver_file file;
    return choose_format(job, &file, &(rt_error){0}) == RT_OK && strcmp(file.format, "jsonl") == 0;
}

static void release(void *context, record *finished) {
    ((job_state *)context)->held_bytes -= ((const call *)finished->data)->line.size;
    call_free(finished->data);
}

static rt_status conclude(void *context, rt_error *error) {
    return calls_conclude(&((job_state *)context)->input, error);
}

/* `size` is a window's with its radius. */
static rt_status check_tiles(const scoring *asked, const rt_job *job, int32_t size,
                             rt_error *error) {
    const char *origin = job_setting(job, tiles_windows.key).origin;
    const int64_t most = (asked->network->positions - 2) * WORD_SIZE;
    if (job_setting(job, calls_window.key).given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: tiles need --fasta, and not --window", origin);
    }
    if (asked->how.radius < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: this model's state is of a whole window, so it cannot be tiled",
                       origin);
    }
    return size <= most ? RT_OK
                        : RT_FAIL(error, RT_ERROR_INPUT,
                                  "%s: a window and the radius after it are %d bases, but this "
                                  "model takes at most %" PRId64,
                                  origin, size, most);
}

rt_status scoring_prepare(const scoring *asked, const rt_job *job, int32_t size, scorer *scores,
                          rt_error *error) {
    const llama *network = asked->network;
    const rt_setting window = job_setting(job, scoring_window.key);
    const rt_setting mode = job_setting(job, window_state.key);
    const rt_setting budget = job_setting(job, batch_option.key);
    const char *origin = size > 0 ? "--window" : window.given ? window.origin : "--window-size";
    const int32_t trained = asked->surprise != NULL ? asked->surprise->only_window : 0;
    size = size > 0 ? size : trained > 0 && !window.given ? trained : (int32_t)window.integer;
    if (trained > 0 && size != trained) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: the predictor was trained and calibrated for windows of %d bases",
                       origin, trained);
    }
    if (trained > 0 && mode.given && (state_mode)mode.word != asked->how.mode) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: the predictor was trained and calibrated for other states",
                       mode.origin);
    }
    RT_TRY(llama_require_dna(network, error));
    if (window_token_count(size) > network->positions) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this model takes at most %" PRId64 " bases",
                       origin, (network->positions - 2) * WORD_SIZE);
    }
    if (asked->surprise != NULL && size > asked->surprise->widest_window) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the predictor takes at most %d bases", origin,
                       asked->surprise->widest_window);
    }
    tile_grid tiles;
    RT_TRY(tile_grid_for(job, size, &tiles, error));
    if (tiles.stride > 0) {
        size = tiles.size + asked->how.radius * WORD_SIZE;
        RT_TRY(check_tiles(asked, job, size, error));
    }
    *scores =
        (scorer){.network = network,
                 .packed = {&network->tokens,
                            {asked->depth,
                             .picks = asked->is_likelihood ? PICK_LOG_PROBABILITY : PICK_STATES},
                            .work = job->work},
                 .size = size,
                 .tiles = tiles,
                 .how = {mode.given ? (state_mode)mode.word : asked->how.mode, asked->how.radius},
                 .limits = batch_limits_for(network, budget.word < 0 ? budget.integer : 0)};
    job->work->batch = scores->limits.tokens;
    return RT_OK;
}

rt_status scoring_open_cache(const rt_job *job, scorer *scores, rt_error *error) {
    const rt_setting folder = job_setting(job, scoring_cache.key);
    if (!folder.given) {
        return RT_OK;
    }
    if (scores->network->digest[0] == '\0') {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: set it before the model is loaded for '%s'",
                       folder.origin, job->task->name);
    }
    return scorer_use_cache(scores, folder.text, job_setting(job, scoring_cache_size.key).integer,
                            job->observer, error);
}

/* Adds to the text, as far as it fits. */
#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

static void describe_scores(job_state *state) {
    static const char *const methods[][2] = {{"displacement", "tiled-displacement"},
                                             {"likelihood", "tiled-likelihood"},
                                             {"surprise", "tiled-surprise"}};
    const scoring *asked = state->asked;
    const scorer *scores = &state->scores;
    annotation *output = &state->output;
    output->is_surprise = asked->surprise != NULL;
    output->is_calibrated = output->is_surprise && asked->surprise->calibrates;
    output->is_tiled = scorer_is_tiled(scores);
    output->method = methods[output->is_surprise ? 2 : asked->is_likelihood][output->is_tiled];
    const int32_t size = output->is_tiled ? scores->tiles.size : scores->size;
    APPEND(output->settings, "window_size=%d", size);
    if (output->is_tiled) {
        APPEND(output->settings, " windows=tiled overlap=%d", tile_overlap(scores->tiles));
    }
    if (asked->is_likelihood && output->is_tiled) {
        APPEND(output->meaning,
               "log p(reference) - log p(variant) up to %d tokens past the site, in %d bases",
               scores->how.radius, size);
        APPEND(output->settings, " radius=%d", scores->how.radius);
    } else if (asked->is_likelihood) {
        APPEND(output->meaning, "log p(reference) - log p(variant) over %d bases", size);
    } else {
        const char *mode = window_state.words;
        for (state_mode i = 0; i < scores->how.mode; i++) {
            mode += strcspn(mode, "|") + 1;
        }
        APPEND(output->meaning, "how far the %s, at layer %d, radius %d, %.*s, in %d bases",
               output->is_surprise ? "variant's state is from the predicted one" : "state moves",
               asked->depth, scores->how.radius, (int)strcspn(mode, "|"), mode, size);
        APPEND(output->settings, " layer=%d radius=%d state=%.*s", asked->depth, scores->how.radius,
               (int)strcspn(mode, "|"), mode);
    }
    for (const driver_input *each = asked->inputs; each < asked->inputs + 2; each++) {
        if (each->digest != NULL) {
            APPEND(output->digests, " %s_sha256=%s", each->name, each->digest);
        }
    }
}

const rt_job *job_amend(amended_job *copy, const rt_job *job, const rt_option *const *options) {
    *copy = (amended_job){.job = *job, .task = *job->task};
    for (size_t i = 0; i < MOST_OPTIONS && job->task->options[i] != NULL; i++) {
        const rt_option *const *other = options;
        while (*other != NULL && strcmp((*other)->key, job->task->options[i]->key) != 0) {
            other++;
        }
        copy->options[i] = *other != NULL ? *other : job->task->options[i];
    }
    copy->task.options = copy->options;
    copy->job.task = &copy->task;
    return &copy->job;
}

rt_status scoring_drive(const driver_task *task, const rt_job *job, const scorer *scores,
                        const rt_option *other, rt_error *error) {
    char bases[16];
    snprintf(bases, sizeof bases, "%d", tile_overlap(scores->tiles));
    rt_option overlap = tiles_overlap;
    overlap.fallback = scorer_is_tiled(scores) ? bases : NULL;
    amended_job recorded;
    return driver_run(
        task, job_amend(&recorded, job, (const rt_option *const[]){&overlap, other, NULL}), error);
}

static rt_status drive(const driver_task *task, const rt_job *job, const job_state *state,
                       rt_error *error) {
    rt_option left_align = calls_left_align;
    left_align.fallback = state->input.aligns ? "true" : "false";
    return scoring_drive(task, job, &state->scores, &left_align, error);
}

static rt_status prepare_output(const rt_job *job, job_state *state, driver_file *file,
                                rt_error *error) {
    RT_TRY(choose_format(job, file, error));
    RT_TRY(annotate_prepare(&state->output, &state->input, job, file->format, error));
    file->fields = state->output.fields;
    if (annotate_adds_info(file->format)) {
        RT_TRY(annotate_vcf_header(&state->output, &state->input, job, &state->header, error));
    }
    if (strcmp(file->format, "bcf") == 0) {
        RT_TRY(
            bcf_writer_open(&state->output, &state->input, &state->header, &state->binary, error));
        file->header_size = state->header.size;
    }
    file->header = state->header.data;
    return RT_OK;
}

static rt_status score(const rt_job *job, job_state *state, rt_error *error) {
    const scoring *asked = state->asked;
    state->input.longest_allele = asked->surprise != NULL ? asked->surprise->longest_allele : 0;
    state->input.keeps_places = asked->surprise != NULL && scoring_writes_json_lines(job);
    RT_TRY(calls_open(&state->input, job, error));
    RT_TRY(scoring_prepare(asked, job, state->input.window_size, &state->scores, error));
    state->scores.genome = state->input.genome;
    describe_scores(state);
    driver_file file;
    RT_TRY(prepare_output(job, state, &file, error));
    RT_TRY(scoring_open_cache(job, &state->scores, error));
    misreading misread;
    RT_TRY(calls_find_misreading(&state->input, job, &misread, error));
    /* Hashing a genome would take longer than scoring one variant. */
    const bool hashes_genome =
        state->input.file != NULL || job_setting(job, driver_resume.key).integer != 0;
    /* To ask for centred windows is to ask for nothing. */
    const rt_option *centred = scorer_is_tiled(&state->scores) ? NULL : &tiles_windows;
    const driver_task task = {
        .name = "score",
        .unit = "records",
        .record_size = sizeof(call),
        .window = WINDOW,
        .context = state,
        .read = read_record,
        .is_full = is_full,
        .advance = advance,
        .check = check,
        .emit = emit,
        .release = release,
        .conclude = conclude,
        .files = {file},
        .rewind = rewind_input,
        .inputs = {{"vcf", state->input.from.path, NULL},
                   {"fasta", hashes_genome ? job_setting(job, calls_fasta.key).text : NULL, NULL},
                   asked->inputs[0],
                   asked->inputs[1],
                   {"regions", job_setting(job, calls_regions.key).text, NULL}},
        .incidental =
            (const rt_option *const[]){&scoring_cache, &scoring_cache_size, &scoring_batch_size,
                                       &scoring_progress, centred, NULL},
        .misread = misread,
        .skipped = &state->skipped};
    return drive(&task, job, state, error);
}

static rt_status score_input(const scoring *asked, const rt_job *job, rt_error *error) {
    job_state state = {.asked = asked};
    const rt_status status = score(job, &state, error);
    scorer_free(&state.scores);
    bcf_writer_close(state.binary);
    calls_close(&state.input);
    buffer_free(&state.header);
    return status;
}

/* rt bench score: variants of a random genome, in batches and one at a time */

enum { FEWEST_SITES = 3, MOST_SITES = 1024, BASES_A_TILED_SITE = 500 };

typedef struct benchmark {
    const scoring *asked;
    scorer scores;
    reference *genome;
    buffer letters;
    allele alleles[MOST_SITES];
} benchmark;

bool scoring_is_standard_benchmark(const rt_job *job) {
    return job->benchmark && !job_setting(job, calls_vcf.key).given &&
           !job_setting(job, calls_regions.key).given && !job_setting(job, calls_variant.key).given;
}

/* No two sites have one centred window. Tiled ones begin with the second tile, since the first has
 * more bases of its own than the others. */
static int32_t place_of(const scorer *scores, int32_t site) {
    return scorer_is_tiled(scores)
               ? scores->tiles.size + BASES_A_TILED_SITE / 2 + site * BASES_A_TILED_SITE
               : scores->size / 2 + site;
}

/* A deletion of one base if `change` is 0, and else the base that many further in the alphabet. */
static rt_status submit(benchmark *state, int32_t site, int32_t change, rt_error *error) {
    const int32_t start = place_of(&state->scores, site);
    const char *bases = state->letters.data + start;
    const char ref[] = {bases[0], (char)(change == 0 ? bases[1] : '\0'), '\0'};
    const char alt[] = {
        WORD_LETTERS[(strcspn(WORD_LETTERS, (char[]){bases[0], '\0'}) + (size_t)change) % 4], '\0'};
    const contig in = reference_find(state->genome, "");
    allele *each = &state->alleles[site];
    edit_free(&each->change);
    *each = (allele){.text = NULL};
    RT_TRY(edit_make(state->genome, &in, start + 1, ref, alt, false, &each->change, error));
    scorer_submit(&state->scores, each);
    return RT_OK;
}

static rt_status time_sites(benchmark *state, int32_t first, int32_t count, int32_t change,
                            double *seconds, rt_error *error) {
    const double start = rt_clock_seconds();
    for (int32_t site = first; site < first + count; site++) {
        RT_TRY(submit(state, site, change, error));
    }
    while (scorer_is_busy(&state->scores)) {
        RT_TRY(score_batch(state->asked, &state->scores, error));
    }
    *seconds = rt_clock_seconds() - start;
    return RT_OK;
}

static rt_status make_genome(benchmark *state, rt_error *error) {
    standard_letters_add(&state->letters, WORD_LETTERS, 0,
                         place_of(&state->scores, MOST_SITES) + state->scores.size);
    buffer_add(&state->letters, "", 1);
    RT_TRY(state->letters.failed
               ? RT_FAIL_MEMORY(error)
               : reference_from_letters(state->letters.data, 0, &state->genome, error));
    state->scores.genome = state->genome;
    return RT_OK;
}

/* On the CPU, those of three centred windows or of one tile; on a GPU, of 16 batches. */
static int32_t count_sites(const scorer *scores, bool is_gpu) {
    const int64_t windows =
        is_gpu ? 16 * scores->limits.tokens / window_token_count(scores->size) : 1;
    const int64_t sites =
        scorer_is_tiled(scores) ? windows * scores->tiles.stride / BASES_A_TILED_SITE : windows;
    return sites < FEWEST_SITES ? FEWEST_SITES : (int32_t)(sites < MOST_SITES ? sites : MOST_SITES);
}

/* The rate is that of cold SNVs in batches. Then come single variants at one site, with a cache
 * that starts empty. */
static rt_status measure(benchmark *state, const rt_job *job, rt_error *error) {
    RT_TRY(scoring_prepare(state->asked, job, 0, &state->scores, error));
    RT_TRY(make_genome(state, error));
    const bool is_gpu = rt_device_queue_depth(state->asked->network->device) > 0;
    const int32_t sites = count_sites(&state->scores, is_gpu);
    /* A GPU's first run of each shape compiles it. */
    state->scores.packed.work = NULL;
    RT_TRY(is_gpu ? time_sites(state, 0, sites, 1, &job->work->seconds, error) : RT_OK);
    benchmark_starts(job);
    state->scores.packed.work = job->work;
    RT_TRY(time_sites(state, 0, sites, 1, &job->work->seconds, error));
    job->work->unit = "SNVs";
    job->work->records = (uint64_t)sites;
    if (job->dry_run != NULL) {
        return RT_OK;
    }

    state->scores.packed.work = NULL;
    RT_TRY(scorer_use_cache(&state->scores, NULL, INT32_MAX, job->observer, error));
    static const struct {
        const char *name;
        int32_t change;
    } singles[] = {{"cold_snv_seconds", 1}, {"warm_snv_seconds", 2}, {"warm_indel_seconds", 0}};
    const int32_t middle =
        scorer_is_tiled(&state->scores) ? count_sites(&state->scores, false) / 2 : 0;
    for (size_t i = 0; i < sizeof singles / sizeof singles[0]; i++) {
        double seconds;
        RT_TRY(time_sites(state, middle, 1, singles[i].change, &seconds, error));
        work_add_figure(job->work, singles[i].name, seconds);
        if (i == 0) {
            work_add_figure(job->work, "latency_seconds", seconds);
            work_add_figure(job->work, "single_variant_latency_ms", 1000 * seconds);
        }
    }
    return RT_OK;
}

static rt_status run_benchmark(const scoring *asked, const rt_job *job, rt_error *error) {
    benchmark *state = calloc(1, sizeof *state);
    if (state == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    state->asked = asked;
    const rt_status status = measure(state, job, error);
    for (int32_t site = 0; site < MOST_SITES; site++) {
        edit_free(&state->alleles[site].change);
    }
    scorer_free(&state->scores);
    reference_close(state->genome);
    buffer_free(&state->letters);
    free(state);
    return status;
}

rt_status scoring_run(const scoring *asked, const rt_job *job, rt_error *error) {
    RT_TRY(scoring_is_standard_benchmark(job) ? run_benchmark(asked, job, error)
                                              : score_input(asked, job, error));
    work_add_figure(job->work, "batched_throughput_variants_per_s",
                    (double)job->work->records / job->work->seconds);
    return RT_OK;
}
