#include "tokens/notation.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char between[] = ":;,/+_ []()";

static bool is_wild_type_word(const char *cell) {
    static const char *const words[] = {"wt",        "_wt",       "_sy",      "wildtype",
                                        "wild-type", "wild_type", "wild type"};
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

/* Passes over separators, "p." and any '=' that stands alone for the unchanged rest. */
static const char *skip_to_change(const char *at) {
    for (;;) {
        at += strspn(at, between);
        if (strncasecmp(at, "p.", 2) == 0) {
            at += 2;
        } else if (at[0] == '=' && strchr(between, at[1]) != NULL) {
            at++;
        } else {
            return at;
        }
    }
}

/* A residue and its number, such as Ala24 */
static bool take_site(const char **cursor, written_change *site) {
    site->from = take_residue(cursor);
    const size_t digits = strspn(*cursor + (**cursor == '-'), "0123456789");
    if (site->from < 'A' || digits == 0 || digits > 9) {
        return false;
    }
    char *end;
    site->position = strtoll(*cursor, &end, 10);
    *cursor = end;
    return true;
}

static bool ends_unchanged_range(const char *at, int64_t first) {
    written_change last;
    return *at++ == '_' && take_site(&at, &last) && last.position > first && *at == '=';
}

bool notation_next(const char **cursor, written_change *change) {
    const char *at = skip_to_change(*cursor);
    if (!take_site(&at, change)) {
        return false;
    }
    change->to = (char)(ends_unchanged_range(at, change->position) ? '=' : take_residue(&at));
    if (change->to == 0 || strchr(between, *at) == NULL) {
        return false;
    }
    change->to = (char)(change->to == '=' ? change->from : change->to);
    *cursor = at;
    return true;
}

/* Genes such as C9orf72 and accessions such as Q9Y6K9 start as a change does, and then differ. */
static bool starts_with_change(const char *cell) {
    static const char *const kinds[] = {"_", "del", "ins", "dup", "fs", "ext"};
    written_change change;
    const char *at = cell;
    if (skip_to_change(cell) != cell || notation_next(&at, &change)) {
        return true;
    }
    if (!take_site(&at, &change)) {
        return false;
    }
    const char *after_residue = at;
    take_residue(&after_residue);
    bool found = false;
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        found = found || strncasecmp(at, kinds[i], strlen(kinds[i])) == 0 ||
                strncasecmp(after_residue, kinds[i], strlen(kinds[i])) == 0;
    }
    return found;
}

size_t notation_reference(const char *cell) {
    const size_t size = strcspn(cell, ":;,/+[ ");
    return cell[size] == ':' &&
                   strncasecmp(cell + size + 1 + strspn(cell + size + 1, " "), "p.", 2) == 0 &&
                   !starts_with_change(cell)
               ? size
               : 0;
}

const char *notation_start(const char *cell) { return cell + notation_reference(cell); }

bool notation_has_several_proteins(const char *cell) {
    const char *closed = strchr(cell, ']');
    const char *allele = strcasestr(cell, "p.[");
    return (closed != NULL && closed[strspn(closed, between)] != '\0') ||
           strstr(cell, "(;)") != NULL || strstr(cell, "(+)") != NULL ||
           (allele != NULL && strpbrk(allele, ",/") != NULL);
}

bool notation_needs_second_rules(const char *cell) {
    bool needs = notation_reference(cell) > 0 || strcasecmp(cell, "_sy") == 0;
    for (const char *at = cell; *at != '\0'; at++) {
        const bool follows_number = at > cell && isdigit((unsigned char)at[-1]);
        needs = needs || *at == (follows_number ? '_' : '=');
    }
    return needs && strcasecmp(cell, "p.=") != 0 && strcasecmp(cell, "p.(=)") != 0;
}

bool notation_has_changes(const char *cell) {
    const char *start = notation_start(cell);
    const char *rest = start;
    written_change change;
    while (notation_next(&rest, &change)) {
    }
    return rest != start && *skip_to_change(rest) == '\0';
}

static bool is_wild_type(const char *cell) {
    return is_wild_type_word(cell) ||
           (strchr(cell, '=') != NULL && *skip_to_change(notation_start(cell)) == '\0');
}

bool notation_is_valid(const char *cell) {
    return is_wild_type(cell) || notation_has_changes(cell);
}

bool notation_may_be_mutant(const char *cell) {
    const char *at = skip_to_change(notation_start(cell));
    const size_t digits = take_residue(&at) != 0 ? strspn(at, "0123456789") : 0;
    return is_wild_type(cell) || (digits > 0 && at[digits] != '\0');
}
