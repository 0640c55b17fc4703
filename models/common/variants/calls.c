#include "variants/calls.h"

#include "driver/driver.h"
#include "driver/skips.h"
#include "formats/names.h"

#include <inttypes.h>

const rt_option calls_vcf = RT_OPTION("vcf", .placeholder = "FILE",
                                      .help = "the variants, as VCF, gzipped or not, or as BCF");
const rt_option calls_variant = RT_OPTION("variant", .placeholder = "CHROM:POS:REF:ALT",
                                          .help = "one variant, in place of --vcf");
const rt_option calls_fasta =
    RT_OPTION("fasta", .placeholder = "FILE",
              .help = "the reference, best plain or bgzipped; a missing index is built");
const rt_option calls_contigs = RT_OPTION("contigs", .placeholder = "NAME=NAME[,...]",
                                          .help = "the FASTA's names for the variants' contigs");
const rt_option calls_left_align =
    RT_OPTION("left_align", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "score an indel in its leftmost form");

const rt_option calls_window =
    RT_OPTION("window", .placeholder = "BASES",
              .help = "all that the model sees of --variant's contig, in place of --fasta");
const rt_option calls_window_start =
    RT_OPTION("window_start_bp", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "0",
              .most = 1e15, .help = "where --window starts, counted from 0");

static rt_status take_window(calls *all, rt_setting window, int64_t first, rt_error *error) {
    const size_t size = strspn(window.text, DNA_LETTERS);
    if (size == 0 || size > INT32_MAX / 2 || window.text[size] != '\0') {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: expected bases; the number of them is --window-size", window.origin);
    }
    all->window_size = (int32_t)size;
    return reference_from_letters(window.text, first, &all->genome, error);
}

/* From the right, since a contig's name may hold colons. */
static rt_status take_variant(calls *all, rt_setting given, rt_error *error) {
    const char *colons[3];
    size_t end = strlen(given.text);
    for (int32_t i = 2; i >= 0; i--) {
        colons[i] = memrchr(given.text, ':', end);
        end = colons[i] != NULL ? (size_t)(colons[i] - given.text) : 0;
    }
    if (end == 0 || strpbrk(given.text, " \t\n") != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: expected CHROM:POS:REF:ALT, not '%.200s'",
                       given.origin, given.text);
    }
    buffer_print(&all->given, "%.*s\t%.*s\t.\t%.*s\t%s", (int)end, given.text,
                 (int)(colons[1] - colons[0] - 1), colons[0] + 1, (int)(colons[2] - colons[1] - 1),
                 colons[1] + 1, colons[2] + 1);
    all->source = given.origin;
    return all->given.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

rt_status calls_open(calls *all, const rt_job *job, const char *task, rt_error *error) {
    const char *path = rt_config_get(job->config, task, &calls_vcf).text;
    const char *fasta = rt_config_get(job->config, task, &calls_fasta).text;
    const rt_setting variant = rt_config_get(job->config, task, &calls_variant);
    all->observer = job->observer;
    all->aligns = rt_config_get(job->config, task, &calls_left_align).integer != 0;
    all->strict = skips_for(job, task).strict;
    const rt_setting window = rt_config_get(job->config, task, &calls_window);
    if (window.given) {
        RT_TRY(take_window(all, window,
                           rt_config_get(job->config, task, &calls_window_start).integer, error));
        return variant.given && path == NULL && fasta == NULL
                   ? take_variant(all, variant, error)
                   : RT_FAIL(error, RT_ERROR_INPUT,
                             "%s: this goes with --variant, and no --vcf or --fasta",
                             window.origin);
    }
    if (rt_config_get(job->config, task, &calls_window_start).given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "--window-start-bp goes with --window");
    }
    if (fasta == NULL || (path != NULL) == variant.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s needs --fasta, and either --vcf or --variant",
                       task);
    }
    all->path = path;
    all->source = path != NULL ? input_name(path) : NULL;
    RT_TRY(path != NULL ? vcf_file_open(path, job->observer, all->strict, &all->file, error)
                        : take_variant(all, variant, error));
    return reference_open(fasta, rt_config_get(job->config, task, &calls_contigs).text,
                          job->observer, &all->genome, error);
}

rt_status calls_rewind(calls *all, rt_error *error) {
    all->observer = &driver_silence;
    all->others = all->mitochondrial = (matches){0, 0};
    if (all->path == NULL) {
        all->given.size = strlen(all->given.data);
        return RT_OK;
    }
    vcf_file_close(all->file);
    return vcf_file_open(all->path, all->observer, all->strict, &all->file, error);
}

void calls_close(calls *all) {
    vcf_file_close(all->file);
    reference_close(all->genome);
    buffer_free(&all->given);
    buffer_free(&all->name);
    buffer_free(&all->warned);
}

/* A doubtful name holds only if the lengths agree: hg19's chrM is not the MT of others. */
static rt_status enter_contig(calls *all, const char *name, rt_error *error) {
    enum { MOST_WARNINGS = 10 };
    if (all->name.size > 0 && strcmp(all->name.data, name) == 0) {
        return RT_OK;
    }
    all->name.size = 0;
    buffer_add(&all->name, name, strlen(name) + 1);
    all->in = reference_find(all->genome, name);
    all->contig_reason = all->in.name != NULL ? SKIP_NONE : SKIP_CONTIG;
    if (all->in.name == NULL && all->first_unknown[0] == '\0') {
        snprintf(all->first_unknown, sizeof all->first_unknown, "%s", name);
    }
    const int64_t stated =
        all->in.name != NULL && all->file != NULL ? vcf_contig_length(all->file, name) : 0;
    if (stated > 0 && stated != all->in.length) {
        all->contig_reason = all->in.is_doubtful ? SKIP_CONTIG_LENGTH : SKIP_NONE;
        const uint64_t hash = hash_of(name, strlen(name));
        if (all->warned.size == 0 ||
            (all->warned.size < MOST_WARNINGS * sizeof hash &&
             memmem(all->warned.data, all->warned.size, &hash, sizeof hash) == NULL)) {
            buffer_add(&all->warned, &hash, sizeof hash);
            rt_say(all->observer, RT_WARNING,
                   "%s: contig %.200s has %" PRId64 " bases, but the FASTA's %.200s has %" PRId64
                   "%s",
                   all->source, name, stated, all->in.name, all->in.length,
                   all->in.is_doubtful ? "; skipping it unless --contigs pairs them" : "");
        }
    }
    return all->name.failed || all->warned.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static rt_status fail_assembly(const calls *all, rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "%s: in %" PRIu64 " of %" PRIu64
                   " records, REF is not what the FASTA has; wrong assembly?",
                   all->source, all->others.failed + all->mitochondrial.failed,
                   all->others.checked + all->mitochondrial.checked);
}

/* Against the wrong assembly, three in four SNVs do not match. */
static bool is_telling(matches so_far) {
    return so_far.failed >= 20 && 4 * so_far.failed > so_far.checked;
}

static rt_status count_match(calls *all, bool is_match, rt_error *error) {
    matches *so_far = all->in.is_mitochondrion ? &all->mitochondrial : &all->others;
    so_far->checked++;
    so_far->failed += !is_match;
    if (all->in.is_mitochondrion && is_telling(*so_far)) {
        rt_say(all->observer, RT_WARNING,
               "%s: most of %.200s does not match, as when one is hg19's and one rCRS; skipping "
               "the rest of it, and its scores so far are of no use",
               all->source, all->name.data);
    }
    return is_telling(all->others) ? fail_assembly(all, error) : RT_OK;
}

/* REF is looked at only if some ALT could be scored: beside a symbolic one, it is often just N. */
static rt_status check_record(calls *all, const call *given, skip_reason *reason, rt_error *error) {
    const vcf_line *line = &given->line;
    *reason = SKIP_MALFORMED;
    if (line->position < 0) {
        return RT_OK;
    }
    bool has_bases = false;
    for (int32_t i = 0; i < given->count; i++) {
        has_bases =
            has_bases || check_alt(line->fields[VCF_REF], given->alleles[i].text) == SKIP_NONE;
    }
    RT_TRY(enter_contig(all, line->fields[VCF_CHROM], error));
    *reason = all->in.is_mitochondrion && is_telling(all->mitochondrial) ? SKIP_MISMATCH
                                                                         : all->contig_reason;
    if (*reason != SKIP_NONE || !has_bases) {
        return RT_OK;
    }
    RT_TRY(check_ref(all->genome, &all->in, line->position, line->fields[VCF_REF], reason, error));
    return *reason != SKIP_OUTSIDE ? count_match(all, *reason == SKIP_NONE, error) : RT_OK;
}

static rt_status split_alleles(call *made, rt_error *error) {
    made->alts = strdup(made->line.fields[VCF_ALT] != NULL ? made->line.fields[VCF_ALT] : ".");
    size_t count = 1;
    for (const char *at = made->alts; at != NULL && (at = strchr(at, ',')) != NULL; at++) {
        count++;
    }
    made->alleles = calloc(count, sizeof *made->alleles);
    if (made->alts == NULL || made->alleles == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (char *rest = made->alts; rest != NULL;) {
        made->alleles[made->count++].text = strsep(&rest, ",");
    }
    return RT_OK;
}

static bool is_encodable(const calls *all, const char *bases) {
    const size_t known = strspn(bases, "ACGT");
    return all->longest_allele == 0 ||
           (bases[known] == '\0' && known <= (size_t)all->longest_allele);
}

rt_status calls_read(calls *all, call *next, rt_error *error) {
    *next = (call){.line.number = 1};
    if (all->file != NULL) {
        RT_TRY(vcf_file_read(all->file, &next->line, error));
    } else if (all->given.size > 0) {
        RT_TRY(vcf_split(all->given.data, &next->line, error));
        all->given.size = 0;
    }
    const vcf_line *line = &next->line;
    if (line->fields[0] == NULL) {
        return RT_OK;
    }
    skip_reason shared;
    RT_TRY(split_alleles(next, error));
    RT_TRY(check_record(all, next, &shared, error));
    for (allele *each = next->alleles; each < next->alleles + next->count; each++) {
        each->reason = shared != SKIP_NONE ? shared : check_alt(line->fields[VCF_REF], each->text);
        if (each->reason == SKIP_NONE) {
            RT_TRY(edit_make(all->genome, &all->in, line->position, line->fields[VCF_REF],
                             each->text, all->aligns, &each->change, error));
            each->reason =
                is_encodable(all, each->change.ref) && is_encodable(all, each->change.alt)
                    ? SKIP_NONE
                    : SKIP_NOT_ENCODABLE;
        }
        all->tally[each->reason]++;
        if (each->reason != SKIP_NONE && all->strict) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": cannot score ALT '%.60s': %s",
                           all->source, line->number, each->text, skip_name(each->reason));
        }
        if (shared == SKIP_MALFORMED && all->tally[SKIP_MALFORMED] == 1) {
            rt_say(all->observer, RT_WARNING,
                   "%s:%" PRIu64 ": this is no record, which starts with CHROM, POS, ID, REF and "
                   "ALT, parted by tabs",
                   all->source, line->number);
        }
    }
    return RT_OK;
}

void call_free(call *gone) {
    for (int32_t i = 0; i < gone->count; i++) {
        edit_free(&gone->alleles[i].change);
    }
    free(gone->alleles);
    free(gone->alts);
    free(gone->line.fields[0]);
}

rt_status calls_conclude(const calls *all, rt_error *error) {
    if (all->file != NULL && 2 * (all->others.failed + all->mitochondrial.failed) >
                                 all->others.checked + all->mitochondrial.checked) {
        return fail_assembly(all, error);
    }
    uint64_t total = all->tally[SKIP_NONE];
    buffer text = {0};
    for (skip_reason reason = SKIP_NONE + 1; reason < SKIP_COUNT; reason++) {
        if (all->tally[reason] > 0) {
            buffer_print(&text, "%s%" PRIu64 " %s", text.size > 0 ? ", " : "; skipped ",
                         all->tally[reason], skip_name(reason));
            total += all->tally[reason];
        }
    }
    if (all->tally[SKIP_CONTIG] > 0) {
        buffer_print(&text, "; the FASTA has no '%s', so try --contigs %s=NAME", all->first_unknown,
                     all->first_unknown);
    }
    char summary[RT_MESSAGE_SIZE];
    snprintf(summary, sizeof summary, "%s: scored %" PRIu64 " of %" PRIu64 " ALTs%s", all->source,
             all->tally[SKIP_NONE], total, text.size > 0 ? text.data : "");
    buffer_free(&text);
    if (all->tally[SKIP_NONE] == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s", summary);
    }
    rt_say(all->observer, total > all->tally[SKIP_NONE] ? RT_WARNING : RT_NOTE, "%s", summary);
    return RT_OK;
}
