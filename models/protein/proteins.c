#include "proteins.h"

#include "formats/names.h"

#include <inttypes.h>
#include <sys/stat.h>

static const char *plural(uint64_t count) { return count == 1 ? "" : "s"; }

void report_changes(const rt_observer *observer, const char *source, const changes *made) {
    if (made->rare > 0) {
        rt_say(observer, RT_NOTE, "%s: read %" PRIu64 " letter%s that the model lacks as X", source,
               made->rare, plural(made->rare));
    }
    if (made->stops > 0) {
        rt_say(observer, RT_WARNING, "%s: read %" PRIu64 " '*' inside a sequence as X", source,
               made->stops);
    }
    if (made->gaps > 0) {
        rt_say(observer, RT_NOTE, "%s: dropped %" PRIu64 " gap%s ('-' or '.')", source, made->gaps,
               plural(made->gaps));
    }
}

static void report_lengths(const proteins *all) {
    const protein_rules *rules = &all->rules;
    static const char *const fates[] = {
        [LONG_WHOLE] = "run whole, past the length that the model was trained on; see --long",
        [LONG_WINDOW] = "run in windows of that length",
        [LONG_TRUNCATE] = "truncated to that length",
    };
    if (all->long_count > 0) {
        rt_say(all->skipped.observer, rules->long_rule == LONG_WINDOW ? RT_NOTE : RT_WARNING,
               "%s: %" PRIu64 " protein%s over %d residues %s %s", input_name(all->path),
               all->long_count, plural(all->long_count), rules->max_length,
               all->long_count == 1 ? "is" : "are", fates[rules->long_rule]);
    }
}

static void report(const proteins *all) {
    const rt_observer *observer = all->skipped.observer;
    const char *source = input_name(all->path);
    ids_report(&all->seen, source, observer);
    if (all->nucleotide_count > 0) {
        rt_say(observer, RT_WARNING,
               "%s: %" PRIu64 " sequence%s may be DNA or RNA, which is read as amino acids", source,
               all->nucleotide_count, plural(all->nucleotide_count));
    }
    report_changes(observer, source, &all->changed);
    report_lengths(all);
}

/* Leaves next->count 0 if the record is skipped. */
static rt_status take_residues(proteins *all, const fasta_record *record, protein *next,
                               rt_error *error) {
    enum { FEWEST_TELLING_BASES = 50 };
    const protein_rules *rules = &all->rules;
    const char *source = input_name(all->path);
    const char *id = all->id.data;
    if (record->is_cut) {
        return skips_add(&all->skipped, error,
                         "%s:%" PRIu64 ": '%.200s' is over the limit of %d letters", source,
                         record->line, id, FASTA_MOST_LETTERS);
    }
    all->residues.size = 0;
    buffer_repeat(&all->residues, 0, (record->count + 1) * sizeof(int32_t));
    if (all->residues.failed) {
        return RT_FAIL_MEMORY(error);
    }
    int32_t *residues = (int32_t *)(void *)all->residues.data;
    size_t stray;
    changes changed = all->changed;
    const int32_t count = alphabet_encode(rules->architecture, record->letters, rules->keeps_gaps,
                                          residues, &changed, &stray);
    char text[STRAY_TEXT];
    if (count < 0) {
        return skips_add(&all->skipped, error,
                         "%s:%" PRIu64 ": '%.200s' has %s, which is no residue, as character %zu",
                         source, fasta_line_of(all->file, stray), id,
                         stray_text(record->letters[stray], text), stray + 1);
    }
    if (count == 0) {
        return skips_add(&all->skipped, error, "%s:%" PRIu64 ": '%.200s' has no residues", source,
                         record->line, id);
    }
    const bool is_long = count > rules->max_length;
    if (is_long && rules->long_rule == LONG_SKIP) {
        return skips_add(&all->skipped, error, "%s:%" PRIu64 ": '%.200s' has %d residues, over %d",
                         source, record->line, id, count, rules->max_length);
    }
    all->changed = changed;
    all->long_count += is_long;
    all->nucleotide_count += count >= FEWEST_TELLING_BASES &&
                             record->letters[strspn(record->letters, "ACGTUNacgtun")] == '\0';
    next->residues = residues;
    next->count = is_long && rules->long_rule == LONG_TRUNCATE ? rules->max_length : count;
    return RT_OK;
}

rt_status proteins_read(proteins *all, protein *next, rt_error *error) {
    fasta_record record;
    for (*next = (protein){.id = NULL}; next->count == 0;) {
        RT_TRY(fasta_read(all->file, &record, error));
        if (record.header == NULL) {
            if (!all->skipped.muted) {
                report(all);
            }
            all->skipped.muted = true;
            return RT_OK;
        }
        ids_find(all->rules.ids, &record, &all->id);
        RT_TRY(all->id.failed ? RT_FAIL_MEMORY(error) : take_residues(all, &record, next, error));
    }
    RT_TRY(ids_claim(&all->seen, &all->id, record.line, source_file(all->path),
                     all->skipped.muted ? NULL : all->skipped.observer, error));
    all->count++;
    next->id = all->id.data;
    next->header = record.header;
    next->line = record.line;
    return RT_OK;
}

rt_status proteins_open(proteins *all, rt_error *error) {
    RT_TRY(fasta_open(source_file(all->path), all->skipped.observer, &all->file, error));
    struct stat facts;
    if (strcmp(all->path, "-") == 0 || stat(all->path, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        return RT_OK;
    }
    for (protein next = {.id = ""}; next.id != NULL;) {
        RT_TRY(proteins_read(all, &next, error));
    }
    all->total = all->count;
    return proteins_rewind(all, error);
}

rt_status proteins_rewind(proteins *all, rt_error *error) {
    fasta_close(all->file);
    all->file = NULL;
    ids_free(&all->seen);
    return fasta_open(source_file(all->path), NULL, &all->file, error);
}

void proteins_close(proteins *all) {
    fasta_close(all->file);
    ids_free(&all->seen);
    buffer_free(&all->id);
    buffer_free(&all->residues);
}
