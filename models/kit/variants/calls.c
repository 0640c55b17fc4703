#include "variants/calls.h"

#include "driver/rules.h"
#include "driver/skips.h"
#include "formats/names.h"

#include <inttypes.h>

const rt_option calls_vcf =
    RT_OPTION("vcf", .placeholder = "FILE", .record_fields = VCF_RECORD_FIELDS,
              .help = "the variants, as VCF, gzipped or not, or as BCF");
const rt_option calls_variant = RT_OPTION("variant", .placeholder = "CHROM:POS:REF:ALT",
                                          .help = "one variant, in place of --vcf");
const rt_option calls_fasta =
    RT_OPTION("fasta", .placeholder = "FILE", .record_fields = "id|sequence",
              .help = "the reference, best plain or bgzipped; a missing index is built");
const rt_option calls_contigs = RT_OPTION("contigs", .placeholder = "NAME=NAME[,...]",
                                          .help = "the FASTA's names for the variants' contigs");
const rt_option calls_left_align = RT_OPTION(
    "left_align", .type = RT_OPTION_FLAG, .fallback = "true",
    .help = "score an indel in its leftmost form; off by default for GenoLeWM's JSON lines");

const rt_option calls_window =
    RT_OPTION("window", .placeholder = "BASES",
              .help = "all that the model sees of --variant's contig, in place of --fasta");
const rt_option calls_window_start =
    RT_OPTION("window_start_bp", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "0",
              .most = 1e15, .help = "where --window starts, counted from 0");

enum { MOST_HELD = 1 << 14, MOST_HELD_BYTES = 32 << 20 };

typedef struct held_call {
    call read;
    placement where;
    skip_reason reason; /* the record's own */
    struct held_call *next;
} held_call;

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

static rt_status open_inputs(calls *all, const rt_job *job, const char *task, rt_error *error) {
    all->from = source_of(job, &calls_vcf);
    const char *path = all->from.path;
    const record_source fasta = source_of(job, &calls_fasta);
    const rt_setting variant = rt_config_get(job->config, task, &calls_variant);
    const rt_setting window = rt_config_get(job->config, task, &calls_window);
    if (window.given) {
        RT_TRY(take_window(all, window,
                           rt_config_get(job->config, task, &calls_window_start).integer, error));
        return variant.given && path == NULL && fasta.path == NULL
                   ? take_variant(all, variant, error)
                   : RT_FAIL(error, RT_ERROR_INPUT,
                             "%s: this goes with --variant, and no --vcf or --fasta",
                             window.origin);
    }
    if (rt_config_get(job->config, task, &calls_window_start).given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "--window-start-bp goes with --window");
    }
    if (fasta.path == NULL || (path != NULL) == variant.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s needs --fasta, and either --vcf or --variant",
                       task);
    }
    all->source = path != NULL ? input_name(path) : NULL;
    RT_TRY(path != NULL ? vcf_file_open(all->from, job->observer, all->strict, &all->file, error)
                        : take_variant(all, variant, error));
    return reference_open(fasta, rt_config_get(job->config, task, &calls_contigs).text,
                          job->observer, &all->genome, error);
}

/* A job that is resumed keeps the setting that it began with, whatever the default is now. */
static rt_status choose_alignment(calls *all, const rt_job *job, const char *task,
                                  rt_error *error) {
    const rt_setting asked = rt_config_get(job->config, task, &calls_left_align);
    const bool wanted = asked.integer != 0 && (asked.given || !all->keeps_places);
    const char *output = rt_config_get(job->config, task, &driver_output).text;
    json_t *saved = NULL;
    if (!asked.given && rt_config_get(job->config, task, &driver_resume).integer != 0 &&
        output != NULL && !spool_is_direct(output) && !job->benchmark) {
        RT_TRY(saved_job_find(job, output, (spool_assembly){0}, &saved, error));
    }
    const json_t *kept = json_object_get(json_object_get(saved, "settings"), calls_left_align.key);
    all->aligns = json_is_boolean(kept) ? json_is_true(kept) : wanted;
    json_decref(saved);
    if (all->aligns != wanted) {
        rt_say(job->observer, RT_NOTE, "the job began with --left-align=%s, and keeps it",
               all->aligns ? "true" : "false");
    }
    return RT_OK;
}

rt_status calls_open(calls *all, const rt_job *job, const char *task, rt_error *error) {
    all->observer = job->observer;
    all->strict = skips_for(job, task).strict;
    RT_TRY(open_inputs(all, job, task, error));
    RT_TRY(choose_alignment(all, job, task, error));
    return assembly_start(&all->judged, all->genome, all->source, all->observer, error);
}

/* The caller frees it. */
static held_call *take_held(calls *all) {
    held_call *first = all->first_held;
    all->first_held = first->next;
    all->held_count--;
    all->held_bytes -= first->read.line.size;
    return first;
}

static void drop_held(calls *all) {
    while (all->first_held != NULL) {
        held_call *gone = take_held(all);
        call_free(&gone->read);
        free(gone);
    }
}

rt_status calls_rewind(calls *all, rt_error *error) {
    all->observer = &driver_silence;
    all->is_at_end = false;
    drop_held(all);
    RT_TRY(assembly_start(&all->judged, all->genome, all->source, all->observer, error));
    if (all->from.path == NULL) {
        all->given.size = strlen(all->given.data);
        return RT_OK;
    }
    vcf_file_close(all->file);
    return vcf_file_open(all->from, all->observer, all->strict, &all->file, error);
}

void calls_close(calls *all) {
    drop_held(all);
    assembly_free(&all->judged);
    vcf_file_close(all->file);
    reference_close(all->genome);
    buffer_free(&all->given);
    buffer_free(&all->name);
}

static rt_status enter_contig(calls *all, const char *name, rt_error *error) {
    if (all->name.size > 0 && strcmp(all->name.data, name) == 0) {
        return RT_OK;
    }
    all->name.size = 0;
    buffer_add(&all->name, name, strlen(name) + 1);
    all->where.in = reference_find(all->genome, name);
    all->where.stated_length = all->file != NULL ? vcf_contig_length(all->file, name) : 0;
    if (all->where.in.name == NULL && all->first_unknown[0] == '\0') {
        snprintf(all->first_unknown, sizeof all->first_unknown, "%s", name);
    }
    return all->name.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

/* REF is looked at only if some ALT could be scored: beside a symbolic one, it is often just N. */
static rt_status check_record(calls *all, held_call *held, rt_error *error) {
    const vcf_line *line = &held->read.line;
    held->reason = SKIP_MALFORMED;
    if (line->position < 0) {
        return RT_OK;
    }
    RT_TRY(enter_contig(all, line->fields[VCF_CHROM], error));
    held->where = all->where;
    held->where.position = line->position;
    held->reason = held->where.in.name != NULL ? SKIP_NONE : SKIP_CONTIG;
    if (held->reason != SKIP_NONE) {
        return RT_OK;
    }
    bool has_bases = false;
    for (int32_t i = 0; i < held->read.count; i++) {
        has_bases =
            has_bases || check_alt(line->fields[VCF_REF], held->read.alleles[i].text) == SKIP_NONE;
    }
    RT_TRY(has_bases ? check_ref(all->genome, &held->where.in, line->position,
                                 line->fields[VCF_REF], &held->reason, error)
                     : RT_OK);
    assembly_count(&all->judged, &held->where, has_bases ? held->reason : SKIP_SYMBOLIC);
    return RT_OK;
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

static rt_status hold_record(calls *all, rt_error *error) {
    vcf_line line = {.number = 1};
    if (all->file != NULL) {
        RT_TRY(vcf_file_read(all->file, &line, error));
    } else if (all->given.size > 0) {
        RT_TRY(vcf_split(all->given.data, &line, error));
        all->given.size = 0;
    }
    all->is_at_end = line.fields[0] == NULL;
    held_call *held = all->is_at_end ? NULL : calloc(1, sizeof *held);
    if (held == NULL) {
        free(line.fields[0]);
        return all->is_at_end ? RT_OK : RT_FAIL_MEMORY(error);
    }
    held->read.line = line;
    *(all->first_held != NULL ? &all->last_held->next : &all->first_held) = held;
    all->last_held = held;
    all->held_count++;
    all->held_bytes += line.size;
    RT_TRY(split_alleles(&held->read, error));
    return check_record(all, held, error);
}

static rt_status read_ahead(calls *all, rt_error *error) {
    while (!all->is_at_end && all->held_count < MOST_HELD && all->held_bytes < MOST_HELD_BYTES) {
        RT_TRY(hold_record(all, error));
    }
    return all->file != NULL ? assembly_check(&all->judged, all->is_at_end, error) : RT_OK;
}

static source_place place_of(const calls *all, const vcf_line *line) {
    return source_at((record_source){all->source, all->from.records}, line->number);
}

/* `shared` is the reason of all its ALTs, if they have one. */
static rt_status make_edits(calls *all, call *next, const contig *in, skip_reason shared,
                            rt_error *error) {
    const vcf_line *line = &next->line;
    for (allele *each = next->alleles; each < next->alleles + next->count; each++) {
        each->reason = shared != SKIP_NONE ? shared : check_alt(line->fields[VCF_REF], each->text);
        if (each->reason == SKIP_NONE) {
            RT_TRY(edit_make(all->genome, in, line->position, line->fields[VCF_REF], each->text,
                             all->aligns, &each->change, error));
            each->reason =
                is_encodable(all, each->change.ref) && is_encodable(all, each->change.alt)
                    ? SKIP_NONE
                    : SKIP_NOT_ENCODABLE;
        }
        all->tally[each->reason]++;
        if (each->reason != SKIP_NONE && all->strict) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot score ALT '%.60s': %s",
                           place_of(all, line).text, each->text, skip_name(each->reason));
        }
        if (shared == SKIP_MALFORMED && all->tally[SKIP_MALFORMED] == 1) {
            rt_say(all->observer, RT_WARNING,
                   "%s: this is no record, which starts with CHROM, POS, ID, REF and "
                   "ALT, parted by tabs",
                   place_of(all, line).text);
        }
    }
    return RT_OK;
}

rt_status calls_read(calls *all, call *next, rt_error *error) {
    *next = (call){.count = 0};
    RT_TRY(read_ahead(all, error));
    if (all->first_held == NULL) {
        return RT_OK;
    }
    held_call *first = take_held(all);
    const held_call held = *first;
    free(first);
    *next = held.read;
    skip_reason of_contig = SKIP_NONE;
    RT_TRY(held.where.in.name != NULL
               ? assembly_judge(&all->judged, &held.where, next->line.fields[VCF_CHROM], &of_contig,
                                error)
               : RT_OK);
    next->matches_by_chance = of_contig == SKIP_MISMATCH && held.reason == SKIP_NONE;
    return make_edits(all, next, &held.where.in, of_contig != SKIP_NONE ? of_contig : held.reason,
                      error);
}

void call_free(call *gone) {
    for (int32_t i = 0; i < gone->count; i++) {
        edit_free(&gone->alleles[i].change);
    }
    free(gone->alleles);
    free(gone->alts);
    free(gone->line.fields[0]);
}

static rt_status find_chance_matches(calls *all, misreading *found, rt_error *error) {
    RT_TRY(calls_rewind(all, error));
    for (uint64_t index = 0; !all->is_at_end || all->first_held != NULL; index++) {
        call next;
        const rt_status status = calls_read(all, &next, error);
        if (next.matches_by_chance) {
            *found = (misreading){"scored variants on a contig of another assembly",
                                  found->fault != NULL ? found->first : index, index + 1};
        }
        call_free(&next);
        RT_TRY(status);
    }
    return RT_OK;
}

rt_status calls_find_misreading(const calls *all, const rt_job *job, const char *task,
                                misreading *found, rt_error *error) {
    *found = (misreading){.fault = NULL};
    if (reference_was_misread(all->genome)) {
        *found =
            (misreading){"read the reference through an index that does not fit it", 0, INT64_MAX};
        return RT_OK;
    }
    const bool may_be_joined = rt_config_get(job->config, task, &driver_resume).integer != 0 ||
                               rt_config_get(job->config, task, &driver_shard).given;
    if (!may_be_joined || all->from.path == NULL || !source_can_rewind(all->from) ||
        job->benchmark || job->dry_run != NULL) {
        return RT_OK;
    }
    calls apart = {.from = all->from, .source = all->source, .genome = all->genome};
    const rt_status status = find_chance_matches(&apart, found, error);
    apart.genome = NULL;
    calls_close(&apart);
    return status;
}

rt_status calls_conclude(const calls *all, rt_error *error) {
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
