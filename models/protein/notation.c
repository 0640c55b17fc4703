#include "notation.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char between[] = ":;,/+_ []()";

static bool is_wild_type(const char *cell) {
    static const char *const words[] = {"wt",        "_wt",       "wildtype", "wild-type",
                                        "wild_type", "wild type", "p.=",      "p.(=)"};
    bool found = false;
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        found = found || strcasecmp(cell, words[i]) == 0;
    }
    return found;
}

/* 0 if there is none. */
static char take_residue(const char **cursor) {
    static const char codes[] = "AlaACysCAspDGluEPheFGlyGHisHIleILysKLeuLMetMAsnNProPGlnQArgRSerSTh"
                                "rTValVTrpWTyrYSecUPylOXaaXTer*";
    for (const char *code = codes; *code != '\0'; code += 4) {
        if (strncasecmp(*cursor, code, 3) == 0) {
            *cursor += 3;
            return code[3];
        }
    }
    const char letter =
        (char)(**cursor >= 'a' && **cursor <= 'z' ? **cursor - 'a' + 'A' : **cursor);
    const bool is_residue = (letter >= 'A' && letter <= 'Z') || letter == '*' || letter == '=';
    *cursor += is_residue;
    return (char)(is_residue ? letter : 0);
}

bool notation_next(const char **cursor, written_change *change) {
    const char *at = *cursor + strspn(*cursor, between);
    if (strncasecmp(at, "p.", 2) == 0) {
        at += 2 + strspn(at + 2, between);
    }
    change->from = take_residue(&at);
    const size_t digits = strspn(at + (*at == '-'), "0123456789");
    if (change->from < 'A' || digits == 0 || digits > 9) {
        return false;
    }
    char *end;
    change->position = strtoll(at, &end, 10);
    at = end;
    change->to = take_residue(&at);
    if (change->to == 0 || strchr(between, *at) == NULL) {
        return false;
    }
    change->to = (char)(change->to == '=' ? change->from : change->to);
    *cursor = at;
    return true;
}

bool notation_has_changes(const char *cell) {
    const char *rest = cell;
    written_change change;
    while (notation_next(&rest, &change)) {
    }
    return rest != cell && rest[strspn(rest, between)] == '\0';
}

bool notation_is_valid(const char *cell) {
    return is_wild_type(cell) || notation_has_changes(cell);
}

bool notation_may_be_mutant(const char *cell) {
    const char *at = cell + (strncasecmp(cell, "p.", 2) == 0 ? 2 : 0);
    at += strspn(at, between);
    const size_t digits = take_residue(&at) != 0 ? strspn(at, "0123456789") : 0;
    return is_wild_type(cell) || (digits > 0 && at[digits] != '\0');
}
