/* Tables as `score` reads them, in any encoding, and the mutants in their cells. */
#include "formats/table.h"
#include "fuzz.h"
#include "protein/notation.h"

static void read_mutant(const char *cell) {
    if (!notation_is_valid(cell)) {
        REQUIRE(!notation_has_changes(cell));
        return;
    }
    REQUIRE(notation_reference(cell) < strlen(cell));
    REQUIRE(!notation_has_several_proteins(cell) || strpbrk(cell, "[](") != NULL);
    REQUIRE(!notation_needs_second_rules(cell) || strpbrk(cell, ":_=") != NULL);
    size_t count = 0;
    written_change change;
    for (const char *cursor = notation_start(cell); notation_next(&cursor, &change);) {
        REQUIRE(++count <= strlen(cell));
    }
}

static bool read_table(const char *path, bool is_required, bool are_rules_first) {
    const table_key key = {.names = "mutant|formula",
                           .is_required = is_required,
                           .fits = notation_has_changes,
                           .may_fit = notation_may_be_mutant,
                           .rules = &(rule_set){.are_first = are_rules_first}};
    table *file;
    rt_error error;
    bool is_valid = fuzz_accepts(
        table_open(source_file(path), key, ',', &fuzz_observer, &file, &error), &error);
    const int32_t column = is_valid ? table_column(file, "tc|score") : -1;
    table_row row = {.text = ""};
    for (uint64_t line = 0; is_valid && row.text != NULL; line = row.line) {
        is_valid = fuzz_accepts(table_read(file, &row, &error), &error);
        if (is_valid && row.text != NULL) {
            REQUIRE(row.line > line);
            read_mutant(row.key);
            REQUIRE(strlen(table_cell(file, row.text, column)) <= strlen(row.text));
        }
    }
    table_close(file);
    return is_valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = fuzz_file(data, size);
    fuzz_was_valid = read_table(path, false, size % 2 == 1);
    fuzz_was_valid = read_table(path, true, size % 4 > 1) || fuzz_was_valid;
    return 0;
}
