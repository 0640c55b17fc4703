#include "corpus.h"
#include "driver/paths.h"
#include "driver/skips.h"
#include "formats/digest.h"
#include "formats/fasta.h"
#include "formats/names.h"
#include "layers/noise.h"
#include "packed.h"
#include "reads/mates.h"
#include "training/folder.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const rt_option option_reference =
    RT_OPTION("reference", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "the data is a genome, to draw fragments from");

/* A reference is held out by blocks, so that no validation fragment overlaps one for training. */
enum { BLOCK = 10000, USUAL_LENGTH = 165 };

typedef struct span {
    uint64_t start, count;
    uint64_t before; /* the bases in its set's earlier spans */
} span;

static const span *spans_of(const corpus *data, example_set set, size_t *count) {
    *count = data->spans[set].size / sizeof(span);
    return (const span *)(const void *)data->spans[set].data;
}

static uint64_t bases_in(const corpus *data, example_set set) {
    size_t count;
    const span *spans = spans_of(data, set, &count);
    return count > 0 ? spans[count - 1].before + spans[count - 1].count : 0;
}

/* Makes a span of the bases from `start` on. Equal ones go to the same set. */
static void add_span(corpus *data, const recipe *given, size_t start) {
    const size_t count = data->bases.size - start;
    if (count > 0 && !data->bases.failed) {
        const example_set set = trainer_holds_out(given, hash_of(data->bases.data + start, count))
                                    ? SET_VALIDATION
                                    : SET_TRAINING;
        buffer_add(&data->spans[set], &(span){start, count, bases_in(data, set)}, sizeof(span));
    }
}

/* A block is a run of called bases that could hold the longest fragment. */
static void add_blocks(corpus *data, const recipe *given, const fasta_record *contig) {
    const size_t longest = (size_t)longest_fragment(data->network);
    for (size_t at = 0; at < contig->count;) {
        size_t count = 0;
        while (count < BLOCK + (longest > BLOCK ? longest : 0) &&
               token_of_letter(contig->letters[at + count]) < BASE_COUNT) {
            count++;
        }
        const size_t start = data->bases.size;
        add_base_tokens(&data->bases, contig->letters + at, count >= longest ? count : 0);
        add_span(data, given, start);
        at += count > 0 ? count : 1;
    }
}

static void add_fragment(corpus *data, const recipe *given, const fasta_record *read) {
    const size_t start = data->bases.size;
    add_base_tokens(&data->bases, read->letters, read->count);
    add_span(data, given, start);
    if (!data->bases.failed) {
        const int64_t length = (int64_t)read->count;
        size_counts_add(&data->sizes, length,
                        gc_count((const uint8_t *)data->bases.data + start, length));
    }
}

static rt_status read_records(corpus *data, const recipe *given, fasta *file, skips *skipped,
                              read_ends *ends, rt_error *error) {
    for (;;) {
        fasta_record next;
        RT_TRY(fasta_read(file, &next, error));
        if (next.header == NULL) {
            return RT_OK;
        }
        if (data->kind == CORPUS_REFERENCE) {
            add_blocks(data, given, &next);
        } else if (next.count > BLOCK && (int64_t)next.count > longest_fragment(data->network) &&
                   data->bases.size == 0) {
            return RT_FAIL(
                error, RT_ERROR_INPUT,
                "%s: its records are no fragments; give --reference to draw some from them",
                input_name(given->data));
        } else {
            mates_note(ends, &next);
            rt_error fault;
            if (check_read(data->network, &next, &fault) == RT_OK) {
                add_fragment(data, given, &next);
            } else {
                overlong_note(&data->too_long, (int64_t)next.count);
                RT_TRY(skips_add(skipped, error, "%s: %s",
                                 source_at(source_file(given->data), next.line).text,
                                 fault.message));
            }
        }
    }
}

/* A run that is under way has had its data accepted, and resumes only with the same. */
static bool is_under_way(const recipe *given) {
    char path[PATH_MAX];
    return given->resumes && given->output != NULL &&
           access(folder_path(&(training_folder){.path = given->output}, STATE_FILE, path), F_OK) ==
               0;
}

static rt_status read_sequences(corpus *data, const recipe *given, const rt_job *job,
                                rt_error *error) {
    fasta *file;
    skips skipped = skips_for(job, "train");
    RT_TRY(fasta_open_reads(
        source_file(given->data),
        (fasta_limits){data->kind == CORPUS_REFERENCE ? SIZE_MAX : FASTA_MOST_LETTERS,
                       FASTA_LONGEST_LINE},
        job->observer, &file, error));
    read_ends ends = {.count = 0};
    const rt_status status = read_records(data, given, file, &skipped, &ends, error);
    fasta_close(file);
    RT_TRY(status);
    if (recipe_setting(job, &aligned_fragments).integer == 0 && !is_under_way(given)) {
        RT_TRY(mates_refuse(&ends, input_name(given->data), error));
    }
    if (data->bases.failed || data->spans[0].failed || data->spans[1].failed) {
        return RT_FAIL_MEMORY(error);
    }
    for (example_set set = SET_TRAINING; set < SET_COUNT; set++) {
        data->examples[set] = data->kind == CORPUS_REFERENCE
                                  ? (bases_in(data, set) + USUAL_LENGTH - 1) / USUAL_LENGTH
                                  : data->spans[set].size / sizeof(span);
    }
    RT_TRY(skips_conclude(&skipped, data->examples[0] + data->examples[1],
                          data->kind == CORPUS_REFERENCE
                              ? "runs of A, C, G and T as long as the longest fragment"
                              : "reads",
                          input_name(given->data), error));
    const digest_part parts[] = {{data->bases.data, data->bases.size},
                                 {data->spans[0].data, data->spans[0].size}};
    digest whole;
    RT_TRY(digest_of(parts, 2, &whole, error));
    digest_text(&whole, data->digest);
    return RT_OK;
}

static rt_status read_aligned(corpus *data, const recipe *given, const rt_job *job,
                              rt_error *error) {
    placements *aligned = &data->aligned;
    RT_TRY(placements_read(aligned, given->data, job, &data->too_long, &data->sizes, error));
    if (placements_count(aligned, SET_TRAINING) == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: every fragment is over %" PRId64 " bases; --max-length %" PRId64
                       " would take them",
                       input_name(given->data), data->too_long.limit, data->too_long.longest);
    }
    RT_TRY(placements_hold_out(aligned, given->validation, job->observer, error));
    for (example_set set = SET_TRAINING; set < SET_COUNT; set++) {
        data->examples[set] = placements_count(aligned, set);
    }
    return placements_digest(aligned, data->digest, error);
}

static bool is_pipe(const char *path) {
    struct stat facts;
    return strcmp(path, "-") == 0 || (stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode));
}

/* A pipe cannot be looked at first, so --fasta says what it holds. That option is never passed
 * over, since whoever gives it expects no genotype in the weights. */
static rt_status choose_kind(corpus *data, const char *path, const rt_job *job, rt_error *error) {
    const bool has_fasta = recipe_setting(job, &genome_fasta).text != NULL;
    const bool is_reference = recipe_setting(job, &option_reference).integer != 0;
    bool is_aligned = has_fasta;
    RT_TRY(path_is_regular(path) ? aligned_recognise(path, &is_aligned, error) : RT_OK);
    const char *fault =
        is_aligned && is_reference
            ? "--reference takes a genome as the data; leave it out for aligned fragments"
        : is_aligned && !has_fasta
            ? "it is aligned, so give --fasta FILE: the reference that it was aligned to"
        : has_fasta && !is_aligned ? "with --fasta, expected BAM, CRAM, SAM or BED; align the "
                                     "reads, or leave --fasta out to train on their own bases"
                                   : NULL;
    if (fault != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s", input_name(path), fault);
    }
    const rt_setting filters[] = {recipe_setting(job, &regions_option),
                                  recipe_setting(job, &aligned_min_mapq)};
    for (size_t i = 0; !is_aligned && i < sizeof filters / sizeof *filters; i++) {
        if (filters[i].given) {
            rt_say(job->observer, RT_WARNING, "%s: ignored, since the data is not aligned",
                   filters[i].origin);
        }
    }
    data->kind = is_aligned ? CORPUS_ALIGNED : is_reference ? CORPUS_REFERENCE : CORPUS_SEQUENCES;
    return RT_OK;
}

rt_status corpus_read(corpus *data, const recipe *given, const rt_job *job, rt_error *error) {
    RT_TRY(choose_kind(data, given->data, job, error));
    if (data->kind == CORPUS_REFERENCE) {
        return read_sequences(data, given, job, error);
    }
    overlong *too_long = &data->too_long;
    too_long->limit = longest_fragment(data->network);
    RT_TRY(size_counts_start(too_long->limit, &data->sizes, error));
    const rt_status status =
        (data->kind == CORPUS_ALIGNED ? read_aligned : read_sequences)(data, given, job, error);
    if (status == RT_ERROR_INPUT && data->kind == CORPUS_SEQUENCES && data->bases.size == 0 &&
        is_pipe(given->data)) {
        const rt_error fault = *error;
        return RT_FAIL(error, status, "%.900s; for aligned data, give --fasta FILE", fault.message);
    }
    RT_TRY(status);
    size_counts_finish(&data->sizes);
    if (too_long->count > 0) {
        rt_say(job->observer, RT_WARNING,
               "%s: left out %" PRIu64 " fragment%s of over %" PRId64
               " bases; the longest has %" PRId64 ", and --max-length sets the limit",
               input_name(given->data), too_long->count, too_long->count == 1 ? "" : "s",
               too_long->limit, too_long->longest);
    }
    return RT_OK;
}

void corpus_free(corpus *data) {
    placements_free(&data->aligned);
    size_counts_free(&data->sizes);
    buffer_free(&data->bases);
    buffers_free(data->spans, SET_COUNT);
}

/* Seven in ten are near plasma's length, and the rest of any that the model may be asked for. */
static int64_t draw_length(const corpus *data, const uint32_t *noise) {
    const int64_t longest = longest_fragment(data->network);
    const double place = noise_uniform(noise[1]);
    const bool is_usual = noise_uniform(noise[0]) < 0.7 && longest >= 220;
    return is_usual ? 120 + (int64_t)(101 * place) : 1 + (int64_t)((double)longest * place);
}

int64_t corpus_fragment(const corpus *data, example_set set, uint64_t example,
                        const uint32_t *noise, uint8_t *bases) {
    if (data->kind == CORPUS_ALIGNED) {
        return placements_fragment(&data->aligned, set, example, bases);
    }
    size_t count;
    const span *spans = spans_of(data, set, &count);
    const uint8_t *from = (const uint8_t *)data->bases.data;
    if (data->kind == CORPUS_SEQUENCES) {
        memcpy(bases, from + spans[example].start, spans[example].count);
        return (int64_t)spans[example].count;
    }
    const uint64_t place = noise_below(noise + 2, count > 0 ? bases_in(data, set) : 1);
    for (; count > 1; count -= count / 2) {
        spans += spans[count / 2].before <= place ? count / 2 : 0;
    }
    const int64_t length = draw_length(data, noise);
    from += spans->start + noise_below(noise + 4, spans->count - (uint64_t)length + 1);
    for (int64_t i = 0; i < length; i++) {
        bases[i] = noise[6] % 2 == 0 ? from[i] : BASE_COUNT - 1 - from[length - 1 - i];
    }
    return length;
}
