#include "variants/alleles.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *skip_name(skip_reason reason) {
    static const char *const names[SKIP_COUNT] = {".",
                                                  "malformed",
                                                  "no_alt",
                                                  "overlapping_deletion",
                                                  "symbolic",
                                                  "ambiguous_alt",
                                                  "same_as_ref",
                                                  "unknown_contig",
                                                  "contig_length",
                                                  "outside_contig",
                                                  "ref_mismatch",
                                                  "not_encodable"};
    return names[reason];
}

static bool stands_for(char given, char letter) {
    static const char codes[] = "RYSWKMBDHVN";
    static const char firsts[] = "ACCAGACAAAA";
    const char *code = letter != '\0' ? strchr(codes, letter) : NULL;
    return given == letter || (letter == 'N' && strchr(codes, given) != NULL) ||
           (code != NULL && (given == 'N' || given == firsts[code - codes]));
}

rt_status check_ref(const reference *genome, const contig *in, int64_t position, const char *ref,
                    skip_reason *reason, rt_error *error) {
    const int64_t count = (int64_t)strlen(ref);
    *reason = position <= in->first || position - 1 > in->length - count ? SKIP_OUTSIDE : SKIP_NONE;
    char letters[4096];
    for (int64_t done = 0; *reason == SKIP_NONE && done < count; done += (int64_t)sizeof letters) {
        const int64_t taken =
            count - done < (int64_t)sizeof letters ? count - done : (int64_t)sizeof letters;
        RT_TRY(reference_read(genome, in, position - 1 + done, taken, letters, error));
        for (int64_t i = 0; i < taken; i++) {
            *reason = stands_for(upper(ref[done + i]), letters[i]) ? *reason : SKIP_MISMATCH;
        }
    }
    return RT_OK;
}

skip_reason check_alt(const char *ref, const char *alt) {
    if (strcmp(alt, ".") == 0 || strcmp(alt, "*") == 0) {
        return alt[0] == '.' ? SKIP_NO_ALT : SKIP_OVERLAP;
    }
    if (strpbrk(alt, "<[].") != NULL) {
        return SKIP_SYMBOLIC;
    }
    if (alt[0] == '\0' || alt[strspn(alt, DNA_LETTERS)] != '\0') {
        return SKIP_MALFORMED;
    }
    /* An ambiguous letter that is only repeated from REF, as an indel's anchor, changes nothing. */
    size_t shared = 0;
    while (alt[shared] != '\0' && upper(alt[shared]) == upper(ref[shared])) {
        shared++;
    }
    size_t end = strlen(alt);
    for (size_t refs = strlen(ref);
         end > shared && refs > shared && upper(alt[end - 1]) == upper(ref[refs - 1]); refs--) {
        end--;
    }
    return strcasecmp(ref, alt) == 0                         ? SKIP_SAME
           : shared + strspn(alt + shared, "ACGTacgt") < end ? SKIP_AMBIGUOUS
                                                             : SKIP_NONE;
}

char *upper_copy(const char *text) {
    char *copy = strdup(text);
    for (char *at = copy; at != NULL && *at != '\0'; at++) {
        *at = upper(*at);
    }
    return copy;
}

static void trim(edit *change) {
    size_t refs = strlen(change->ref);
    size_t alts = strlen(change->alt);
    while (refs > 1 && alts > 1 && change->ref[refs - 1] == change->alt[alts - 1]) {
        change->ref[--refs] = change->alt[--alts] = '\0';
    }
    size_t shared = 0;
    while (shared + 1 < refs && shared + 1 < alts && change->ref[shared] == change->alt[shared]) {
        shared++;
    }
    memmove(change->ref, change->ref + shared, refs - shared + 1);
    memmove(change->alt, change->alt + shared, alts - shared + 1);
    change->start += (int64_t)shared;
}

/* Left-aligns: while the trimmed alleles end in the same base, both drop it and gain the
 * reference's base before them. */
static rt_status align(const reference *genome, edit *change, rt_error *error) {
    const size_t refs = strlen(change->ref);
    const size_t alts = strlen(change->alt);
    for (; change->start > change->in.first && change->ref[refs - 1] == change->alt[alts - 1] &&
           change->ref[refs - 1] != 'N';
         change->start--) {
        char before;
        RT_TRY(reference_read(genome, &change->in, change->start - 1, 1, &before, error));
        memmove(change->ref + 1, change->ref, refs - 1);
        memmove(change->alt + 1, change->alt, alts - 1);
        change->ref[0] = change->alt[0] = before;
    }
    return RT_OK;
}

rt_status edit_make(const reference *genome, const contig *in, int64_t position, const char *ref,
                    const char *alt, bool aligns, edit *change, rt_error *error) {
    *change = (edit){*in, position - 1, upper_copy(ref), upper_copy(alt)};
    if (change->ref == NULL || change->alt == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    trim(change);
    return aligns ? align(genome, change, error) : RT_OK;
}

void edit_free(edit *change) {
    free(change->ref);
    free(change->alt);
}
