#include "variants/assembly.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct evidence {
    matches refs;
    int64_t last_position;
    uint32_t latest; /* a bit for each of the last 32 REFs, set if it did not match */
    bool has_shifted_part, has_passed, is_length_told, is_mismatch_told;
} evidence;

rt_status assembly_start(assembly *check, const reference *genome, const char *source,
                         const rt_observer *observer, rt_error *error) {
    assembly_free(check);
    *check = (assembly){.source = source,
                        .observer = observer,
                        .contigs = calloc(reference_contig_count(genome) + 1, sizeof(evidence))};
    return check->contigs != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

void assembly_free(assembly *check) { free(check->contigs); }

static bool is_disputed(const placement *where) {
    return where->stated_length > 0 && where->stated_length != where->in.length;
}

static void add(matches *to, skip_reason found) {
    to->checked += found == SKIP_NONE || found == SKIP_MISMATCH;
    to->failed += found == SKIP_MISMATCH;
}

/* Two assemblies of a contig may agree up to an indel, after which three REFs in four fail. So a
 * run of mismatches counts against the contig, unless the header gives it the FASTA's length: the
 * run is then more likely a masked stretch. */
static void note_latest(evidence *seen, const placement *where, skip_reason found) {
    enum { TOO_MANY_OF_32 = 22 };
    if (where->stated_length != where->in.length &&
        (found == SKIP_NONE || found == SKIP_MISMATCH)) {
        seen->latest = seen->latest << 1 | (found == SKIP_MISMATCH);
        seen->has_shifted_part |= __builtin_popcount(seen->latest) >= TOO_MANY_OF_32;
    }
}

void assembly_count(assembly *check, const placement *where, skip_reason found) {
    evidence *seen = &check->contigs[where->in.index];
    if (where->position > seen->last_position) {
        seen->last_position = where->position;
    }
    add(&seen->refs, found);
    note_latest(seen, where, found);
    add(where->in.is_mitochondrion ? &check->mitochondrial : &check->others, found);
    if (is_disputed(where) && !where->in.is_mitochondrion) {
        add(&check->disputed, found);
    }
}

rt_status assembly_check(const assembly *check, bool is_at_end, rt_error *error) {
    const uint64_t failed = check->others.failed + check->mitochondrial.failed;
    const uint64_t checked = check->others.checked + check->mitochondrial.checked;
    const bool is_wrong =
        (check->others.failed >= 20 && 4 * check->others.failed > check->others.checked) ||
        (is_at_end && 2 * failed > checked);
    return is_wrong ? RT_FAIL(error, RT_ERROR_INPUT,
                              "%s: in %" PRIu64 " of %" PRIu64
                              " records, REF is not what the FASTA has; wrong assembly?",
                              check->source, failed, checked)
                    : RT_OK;
}

/* Whether over a quarter failed, not counting the first `forgiven` failures */
static bool are_too_many(matches refs, uint64_t forgiven) {
    return 4 * refs.failed > refs.checked + 4 * forgiven;
}

/* A different length suggests a different sequence, unless enough REFs match all the same. */
static bool is_length_outweighed(const assembly *check, const placement *where) {
    enum { ENOUGH = 10 };
    const matches refs = where->in.is_mitochondrion ? check->mitochondrial : check->disputed;
    return refs.checked >= ENOUGH && !are_too_many(refs, 0);
}

static bool should_tell(assembly *check, bool *is_told) {
    enum { MOST_WARNINGS = 10 };
    const bool should = !*is_told && check->warnings < MOST_WARNINGS;
    check->warnings += should;
    *is_told = true;
    return should;
}

rt_status assembly_judge(assembly *check, const placement *where, const char *name,
                         skip_reason *reason, rt_error *error) {
    evidence *seen = &check->contigs[where->in.index];
    /* PLINK does not know the lengths, and writes the last variant's position plus 1. */
    const bool has_other_length =
        is_disputed(where) && where->stated_length != seen->last_position + 1;
    const bool is_other_contig =
        has_other_length && where->in.is_doubtful && !is_length_outweighed(check, where);
    const bool has_other_bases =
        seen->has_shifted_part || are_too_many(seen->refs, has_other_length ? 0 : 1);
    *reason = is_other_contig ? SKIP_CONTIG_LENGTH : has_other_bases ? SKIP_MISMATCH : SKIP_NONE;
    if (has_other_length && should_tell(check, &seen->is_length_told)) {
        rt_say(check->observer, RT_WARNING,
               "%s: contig %.200s has %" PRId64 " bases, but the FASTA's %.200s has %" PRId64 "%s",
               check->source, name, where->stated_length, where->in.name, where->in.length,
               is_other_contig ? "; skipping it unless --contigs pairs them" : "");
    }
    seen->has_passed = seen->has_passed || *reason == SKIP_NONE;
    if (!has_other_bases) {
        return RT_OK;
    }
    char finding[RT_MESSAGE_SIZE];
    snprintf(finding, sizeof finding,
             "%s: in %" PRIu64 " of %" PRIu64 " records of %.200s, REF is not what the FASTA has",
             check->source, seen->refs.failed, seen->refs.checked, name);
    if (seen->has_passed) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s, so its scores so far are of no use; wrong assembly?", finding);
    }
    if (*reason == SKIP_MISMATCH && should_tell(check, &seen->is_mismatch_told)) {
        rt_say(check->observer, RT_WARNING,
               "%s; skipping that contig, as it is of another assembly%s", finding,
               where->in.is_mitochondrion ? " (hg19's chrM is not rCRS)" : "");
    }
    return RT_OK;
}
