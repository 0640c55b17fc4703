/* rt bench score: variants of a random genome, in batches and one at a time. */
#include "formats/names.h"
#include "scoring.h"

enum { FEWEST_SITES = 3, MOST_SITES = 1024 };

typedef struct trial {
    const scoring *asked;
    scorer scores;
    reference *genome;
    char *letters;
    allele alleles[MOST_SITES];
} trial;

bool timing_is_wanted(const rt_job *job) {
    return job->benchmark && !rt_config_get(job->config, "score", &calls_vcf).given &&
           !rt_config_get(job->config, "score", &calls_variant).given;
}

void timing_letters(char *letters, size_t count) {
    for (size_t i = 0; i < count; i++) {
        letters[i] = WORD_LETTERS[hash_of(&i, sizeof i) % 4];
    }
}

/* A deletion of one base if `change` is 0, and else the base that many further in the alphabet.
 * No two sites have one window. */
static rt_status submit(trial *state, int32_t site, int32_t change, rt_error *error) {
    const int32_t start = state->scores.size / 2 + site;
    const char *own = state->letters + start;
    const char ref[] = {own[0], (char)(change == 0 ? own[1] : '\0'), '\0'};
    const char alt[] = {
        WORD_LETTERS[(strcspn(WORD_LETTERS, (char[]){own[0], '\0'}) + (size_t)change) % 4], '\0'};
    const contig in = reference_find(state->genome, "");
    allele *each = &state->alleles[site];
    edit_free(&each->change);
    *each = (allele){.text = NULL};
    RT_TRY(edit_make(state->genome, &in, start + 1, ref, alt, false, &each->change, error));
    scorer_submit(&state->scores, each);
    return RT_OK;
}

static rt_status time_sites(trial *state, int32_t count, int32_t change, double *seconds,
                            rt_error *error) {
    const double start = rt_clock_seconds();
    for (int32_t site = 0; site < count; site++) {
        RT_TRY(submit(state, site, change, error));
    }
    while (scorer_is_busy(&state->scores)) {
        RT_TRY(scoring_advance(state->asked, &state->scores, error));
    }
    *seconds = rt_clock_seconds() - start;
    return RT_OK;
}

static rt_status make_genome(trial *state, rt_error *error) {
    const size_t count = (size_t)state->scores.size + MOST_SITES + 2;
    state->letters = calloc(count + 1, 1);
    if (state->letters == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    timing_letters(state->letters, count);
    RT_TRY(reference_from_letters(state->letters, 0, &state->genome, error));
    state->scores.genome = state->genome;
    return RT_OK;
}

/* The rate is that of cold SNVs in batches. Then come single variants at one site, with a cache
 * that starts empty. */
static rt_status measure(trial *state, const rt_job *job, rt_error *error) {
    RT_TRY(scoring_prepare(state->asked, job, 0, &state->scores, error));
    RT_TRY(make_genome(state, error));
    const int64_t fitting =
        16 * state->scores.limits.tokens / window_token_count(state->scores.size);
    const bool is_gpu = rt_device_queue_depth(state->asked->network->device) > 0;
    const int32_t sites = !is_gpu || fitting < FEWEST_SITES
                              ? FEWEST_SITES
                              : (int32_t)(fitting < MOST_SITES ? fitting : MOST_SITES);
    /* A GPU's first run of each shape compiles it. */
    state->scores.packed.work = NULL;
    RT_TRY(is_gpu ? time_sites(state, sites, 1, &job->work->seconds, error) : RT_OK);
    benchmark_starts(job);
    state->scores.packed.work = job->work;
    RT_TRY(time_sites(state, sites, 1, &job->work->seconds, error));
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
    for (size_t i = 0; i < sizeof singles / sizeof singles[0]; i++) {
        double seconds;
        RT_TRY(time_sites(state, 1, singles[i].change, &seconds, error));
        work_add_figure(job->work, singles[i].name, seconds);
        if (i == 0) {
            work_add_figure(job->work, "latency_seconds", seconds);
            work_add_figure(job->work, "single_variant_latency_ms", 1000 * seconds);
        }
    }
    return RT_OK;
}

rt_status timing_run(const scoring *asked, const rt_job *job, rt_error *error) {
    trial *state = calloc(1, sizeof *state);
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
    free(state->letters);
    free(state);
    return status;
}
