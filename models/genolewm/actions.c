#include "actions.h"

const rt_option option_edits = RT_OPTION("edits", .placeholder = "POS:REF:ALT[,...]",
                                         .help = "edits of the window, whose first base is 1");

edit_type type_of(const action *given) {
    const size_t refs = strlen(given->ref);
    const size_t alts = strlen(given->alt);
    return refs == 1      ? (alts == 1 ? EDIT_SNV : EDIT_INSERTION)
           : alts == 1    ? EDIT_DELETION
           : refs == alts ? EDIT_MNV
                          : EDIT_INDEL;
}

static bool take_allele(const char **cursor, char *bases) {
    const size_t count = **cursor == ':' ? strspn(++*cursor, "ACGTacgt") : 0;
    for (size_t i = 0; i < count && i < LONGEST_ALLELE; i++) {
        bases[i] = upper((*cursor)[i]);
    }
    *cursor += count;
    return count > 0 && count <= LONGEST_ALLELE;
}

rt_status actions_read(rt_setting list, const char *window, buffer *made, rt_error *error) {
    for (const char *item = list.text; made->size == 0 || item[strspn(item, ", ")] != '\0';) {
        item += strspn(item, ", ");
        const int size = (int)strcspn(item, ", ");
        char *end;
        const int64_t position = strtoll(item, &end, 10);
        const char *cursor = end;
        action next = {.locus =
                           position >= 1 && position <= WIDEST_WINDOW ? (int32_t)position - 1 : -1};
        if (next.locus < 0 || !take_allele(&cursor, next.ref) || !take_allele(&cursor, next.alt) ||
            cursor != item + size || strcmp(next.ref, next.alt) == 0) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: expected POS:REF:ALT, with POS from 1 to %d and two different "
                           "alleles of up to %d bases, not '%.*s'",
                           list.origin, WIDEST_WINDOW, LONGEST_ALLELE, size < 200 ? size : 200,
                           item);
        }
        if (window != NULL && ((size_t)next.locus >= strlen(window) ||
                               strncmp(window + next.locus, next.ref, strlen(next.ref)) != 0)) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: the window has no %s at %d", list.origin,
                           next.ref, next.locus + 1);
        }
        buffer_add(made, &next, sizeof next);
        if (made->failed) {
            return RT_FAIL_MEMORY(error);
        }
        item = cursor;
    }
    return RT_OK;
}

const char *action_text(const action *given, char text[ACTION_TEXT]) {
    snprintf(text, ACTION_TEXT, "%d:%s:%s", given->locus + 1, given->ref, given->alt);
    return text;
}
