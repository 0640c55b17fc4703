#include "corpus.h"

#include "formats/digest.h"
#include "formats/names.h"
#include "layers/noise.h"
#include "mates.h"
#include "packed.h"
#include "training/folder.h"

#include <unistd.h>

const rt_option option_fragments = RT_OPTION(
    "fragments", .type = RT_OPTION_FLAG, .fallback = "false",
    .help = "the records are whole fragments, even if they look like a sequencer's reads");

/* A reference is held out by blocks, so that no validation fragment overlaps one for training. */
enum { BLOCK = 10000, USUAL_LENGTH = 165 };

typedef struct piece {
    uint64_t start, count;
    uint64_t before; /* the bases in its set's earlier pieces */
} piece;

static const piece *pieces_of(const corpus *all, example_set set, size_t *count) {
    *count = all->pieces[set].size / sizeof(piece);
    return (const piece *)(const void *)all->pieces[set].data;
}

static uint64_t bases_in(const corpus *all, example_set set) {
    size_t count;
    const piece *pieces = pieces_of(all, set, &count);
    return count > 0 ? pieces[count - 1].before + pieces[count - 1].count : 0;
}

/* Makes a piece of the bases from `start` on. Equal ones go to the same set. */
static void add_piece(corpus *all, const recipe *given, size_t start) {
    const size_t count = all->bases.size - start;
    if (count > 0 && !all->bases.failed) {
        const example_set set = trainer_holds_out(given, hash_of(all->bases.data + start, count))
                                    ? SET_VALIDATION
                                    : SET_TRAINING;
        buffer_add(&all->pieces[set], &(piece){start, count, bases_in(all, set)}, sizeof(piece));
    }
}

/* A block is a run of called bases that could hold the longest fragment. */
static void add_blocks(corpus *all, const recipe *given, const fasta_record *contig) {
    const size_t longest = (size_t)longest_fragment(all->network);
    for (size_t at = 0; at < contig->count;) {
        size_t count = 0;
        while (count < BLOCK + (longest > BLOCK ? longest : 0) &&
               token_of_letter(contig->letters[at + count]) < BASE_COUNT) {
            count++;
        }
        const size_t start = all->bases.size;
        buffer_add(&all->bases, contig->letters + at, count >= longest ? count : 0);
        for (size_t i = start; i < all->bases.size; i++) {
            all->bases.data[i] = (char)token_of_letter(all->bases.data[i]);
        }
        add_piece(all, given, start);
        at += count > 0 ? count : 1;
    }
}

static rt_status read_records(corpus *all, const recipe *given, fasta *file, skips *skipped,
                              read_ends *ends, rt_error *error) {
    for (;;) {
        fasta_record next;
        RT_TRY(fasta_read(file, &next, error));
        const size_t start = all->bases.size;
        if (next.header == NULL) {
            return RT_OK;
        }
        if (all->is_reference) {
            add_blocks(all, given, &next);
        } else if (next.count > BLOCK && (int64_t)next.count > longest_fragment(all->network) &&
                   start == 0) {
            return RT_FAIL(
                error, RT_ERROR_INPUT,
                "%s: its records are no fragments; give --reference to draw some from them",
                input_name(given->data));
        } else {
            mates_note(ends, &next);
            RT_TRY(take_read(all->network, &next, input_name(given->data), skipped, &all->bases,
                             error));
            add_piece(all, given, start);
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

rt_status corpus_read(corpus *all, const recipe *given, const rt_job *job, rt_error *error) {
    fasta *file;
    skips skipped = skips_for(job, "train");
    RT_TRY(fasta_open_reads(source_file(given->data),
                            all->is_reference ? SIZE_MAX : FASTA_MOST_LETTERS, job->observer, &file,
                            error));
    read_ends ends = {.count = 0};
    const rt_status status = read_records(all, given, file, &skipped, &ends, error);
    fasta_close(file);
    RT_TRY(status);
    if (recipe_setting(job, &option_fragments).integer == 0 && !is_under_way(given)) {
        RT_TRY(mates_refuse(&ends, input_name(given->data), error));
    }
    if (all->bases.failed || all->pieces[0].failed || all->pieces[1].failed) {
        return RT_FAIL_MEMORY(error);
    }
    for (example_set set = SET_TRAINING; set < SET_COUNT; set++) {
        all->examples[set] = all->is_reference
                                 ? (bases_in(all, set) + USUAL_LENGTH - 1) / USUAL_LENGTH
                                 : all->pieces[set].size / sizeof(piece);
    }
    RT_TRY(skips_conclude(
        &skipped, all->examples[0] + all->examples[1],
        all->is_reference ? "runs of A, C, G and T as long as the longest fragment" : "reads",
        input_name(given->data), error));
    const digest_part parts[] = {{all->bases.data, all->bases.size},
                                 {all->pieces[0].data, all->pieces[0].size}};
    digest whole;
    RT_TRY(digest_of(parts, 2, &whole, error));
    digest_text(&whole, all->digest);
    return RT_OK;
}

void corpus_free(corpus *all) {
    buffer_free(&all->bases);
    buffers_free(all->pieces, SET_COUNT);
}

/* Seven in ten are near plasma's length, and the rest of any that the model may be asked for. */
static int64_t draw_length(const corpus *all, const uint32_t *noise) {
    const int64_t longest = longest_fragment(all->network);
    const double place = noise_uniform(noise[1]);
    const bool is_usual = noise_uniform(noise[0]) < 0.7 && longest >= 220;
    return is_usual ? 120 + (int64_t)(101 * place) : 1 + (int64_t)((double)longest * place);
}

int64_t corpus_fragment(const corpus *all, example_set set, uint64_t example, const uint32_t *noise,
                        uint8_t *bases) {
    size_t count;
    const piece *pieces = pieces_of(all, set, &count);
    const uint8_t *from = (const uint8_t *)all->bases.data;
    if (!all->is_reference) {
        memcpy(bases, from + pieces[example].start, pieces[example].count);
        return (int64_t)pieces[example].count;
    }
    const uint64_t place = noise_below(noise + 2, count > 0 ? bases_in(all, set) : 1);
    for (; count > 1; count -= count / 2) {
        pieces += pieces[count / 2].before <= place ? count / 2 : 0;
    }
    const int64_t length = draw_length(all, noise);
    from += pieces->start + noise_below(noise + 4, pieces->count - (uint64_t)length + 1);
    for (int64_t i = 0; i < length; i++) {
        bases[i] = noise[6] % 2 == 0 ? from[i] : BASE_COUNT - 1 - from[length - 1 - i];
    }
    return length;
}
