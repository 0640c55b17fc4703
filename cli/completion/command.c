/* rt completion: prints a shell's script, or answers one. */
#include "completion.h"

#include "completion_scripts.h"

#include <stdlib.h>

enum { MOST_BYTES = 1 << 16 };

/* Cuts a line into words in place, as a shell would but for expansions, and gives their number.
 * The last is empty if the line ends in a blank, and may be within an open quote. */
static int split_words(char *line, char **words) {
    int count = 1;
    char quote = 0;
    bool is_begun = false;
    char *to = words[0] = line;
    for (const char *from = line; *from != '\0'; from++) {
        if (quote == 0 && from[0] == '\\' && from[1] == '\n') {
            from++;
        } else if (quote == 0 && strchr(" \t\n", *from) != NULL) {
            if (is_begun) {
                *to++ = '\0';
                words[count++] = to;
            }
            is_begun = false;
        } else if (*from == quote || (quote == 0 && (*from == '"' || *from == '\''))) {
            quote = (char)(quote == 0 ? *from : 0);
            is_begun = true;
        } else {
            const bool is_escape = *from == '\\' && quote != '\'' && from[1] != '\0';
            from += is_escape;
            *to++ = *from;
            is_begun = true;
        }
    }
    *to = '\0';
    return count;
}

/* The first line is "words", "folders" or "files", a tab and the stem. Each other is an offer, a
 * tab and its description. Scripts that people have saved read this, so it cannot change. */
static void print_offers(const offers *found) {
    static const char *const kinds[] = {"words", "folders", "files"};
    printf("%s\t%.*s\n", kinds[found->paths], (int)strcspn(found->stem, "\n"), found->stem);
    const char *word;
    const json_t *value;
    json_object_foreach (found->words, word, value) {
        const char *description = json_string_value(value);
        printf("%s\t%.*s\n", word, (int)strcspn(description, "\t\n"), description);
    }
}

static rt_status answer(rt_error *error) {
    char *line = calloc(MOST_BYTES + 1, 1);
    char **words = calloc(MOST_BYTES / 2 + 1, sizeof *words);
    offers found = {.words = json_object()};
    rt_status status = RT_OK;
    if (line == NULL || words == NULL || found.words == NULL) {
        status = RT_FAIL_MEMORY(error);
    } else if (fread(line, 1, MOST_BYTES, stdin) == MOST_BYTES) {
        status = RT_FAIL(error, RT_ERROR_INPUT, "the line is too long to complete");
    } else {
        const int count = split_words(line, words);
        found.stem = words[count - 1];
        status = count > 1 ? find_offers(words + 1, count - 2, &found, error) : RT_OK;
    }
    if (status == RT_OK) {
        print_offers(&found);
    }
    json_decref(found.words);
    free(words);
    free(line);
    return status;
}

static rt_status run(const request *asked, rt_error *error) {
    const char *name = asked->operand;
    if (strcmp(name, "answer") == 0) {
        return answer(error);
    }
    const char *script = strcmp(name, "bash") == 0   ? bash_script
                         : strcmp(name, "zsh") == 0  ? zsh_script
                         : strcmp(name, "fish") == 0 ? fish_script
                                                     : NULL;
    if (script == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "there is no completion for '%.100s'; take bash, zsh or fish", name);
    }
    fputs(script, stdout);
    return RT_OK;
}

const core_command completion_command = {
    "completion",
    "completion",
    "bash|zsh|fish",
    "print a script that completes rt's commands in a shell",
    TAKES_WORD,
    .needs = "a shell, as in 'rt completion bash'",
    .opens_runtimes = true,
    .run = run,
};
