/* Runs another build's rt bench on the job that rt bench compare was given. */
#include "bench.h"

#include <sys/stat.h>
#include <unistd.h>

/* By its first bytes, since some file systems call every file executable. */
static bool is_program(const char *path) {
    struct stat facts;
    char start[5] = "";
    FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rbe") : NULL;
    if (file == NULL) {
        return false;
    }
    const size_t count = fread(start, 1, 4, file);
    fclose(file);
    return count == 4 && (strcmp(start, "\177ELF") == 0 || strncmp(start, "#!", 2) == 0);
}

bool build_find(const char *path, char *program, size_t size) {
    static const char *const places[] = {"", "/bin/rt", "/build/bin/rt", "/rt"};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        snprintf(program, size, "%s%s", path, places[i]);
        if (is_program(program)) {
            return true;
        }
    }
    return false;
}

/* The number of words taken by one of rt bench compare's options; 0 for any other word. */
static size_t comparison_words(const char *word) {
    static const char *const flags[] = {"--threshold", "--rounds"};
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) {
        const size_t length = strlen(flags[i]);
        if (strncmp(word, flags[i], length) == 0 && (word[length] == '\0' || word[length] == '=')) {
            return word[length] == '=' ? 1 : 2;
        }
    }
    return 0;
}

static size_t last_before(const char *const *words, size_t end, const char *wanted) {
    while (end > 1 && strcmp(words[--end], wanted) != 0) {
    }
    return end;
}

/* Adds what was typed, but for the command, its three operands and its own options. */
static size_t add_typed(const request *asked, const char **words, size_t count) {
    const char *const *typed = asked->typed;
    size_t first = 0;
    while (typed[first] != asked->list[0]) {
        first++;
    }
    const size_t compare = last_before(typed, first, "compare");
    const size_t bench = last_before(typed, compare, "bench");
    for (size_t at = 1; typed[at] != NULL; at++) {
        bool is_kept = at != bench && at != compare && comparison_words(typed[at]) == 0 &&
                       comparison_words(typed[at - 1]) < 2;
        for (size_t i = 0; i < asked->list_count; i++) {
            is_kept = is_kept && typed[at] != asked->list[i];
        }
        if (is_kept) {
            words[count++] = typed[at];
        }
    }
    return count;
}

/* Fixes glibc's mmap threshold. Otherwise the heap's layout, which even the length of a build's
 * path changes, decides whether a run reuses pages or faults in new ones. */
static int execute(void *context) {
    char *const *words = context;
    setenv("MALLOC_MMAP_THRESHOLD_", "131072", 0);
    execv(words[0], words);
    fprintf(stderr, "%s\n", strerror(errno));
    return 127;
}

static rt_status fail_turn(const char *program, child_result result, rt_error *error) {
    char *end = result.messages + strlen(result.messages);
    while (end > result.messages && end[-1] == '\n') {
        *--end = '\0';
    }
    const char *line = strrchr(result.messages, '\n');
    line = line != NULL ? line + 1 : result.messages;
    line += strncmp(line, "rt: ", 4) == 0 ? 4 : 0;
    return RT_FAIL(error, result.exit_status == 2 ? RT_ERROR_INPUT : RT_ERROR_INTERNAL,
                   "%s failed with status %d%s%s", program, result.exit_status,
                   *line != '\0' ? ": " : "", line);
}

/* A turn would take -o for its own report. */
static rt_status count_typed(const request *asked, size_t *count, rt_error *error) {
    for (*count = 1; asked->typed[*count] != NULL; ++*count) {
        const char *word = asked->typed[*count];
        if (strncmp(word, "-o", 2) == 0 || strncmp(word, "--output", strlen("--output")) == 0) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%.100s: bench compare writes no file; redirect what --json prints",
                           word);
        }
    }
    return RT_OK;
}

rt_status build_take_turn(const char *program, const request *asked, json_t **report,
                          rt_error *error) {
    /* Short, so that the two builds' turns are close in time. */
    static const char *const usual_job[] = {"generate", "--batch=16", "--length=8"};
    const char *const start[] = {"--output=-",
                                 "--quiet",
                                 "--timing-only",
                                 "--runs",
                                 core_setting(asked->config, "bench_compare", "runs").text,
                                 "--warmup-runs",
                                 core_setting(asked->config, "bench_compare", "warmup_runs").text};
    size_t count = 0;
    RT_TRY(count_typed(asked, &count, error));
    const char **words = calloc(count + 16, sizeof *words);
    if (words == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const bool has_task = asked->list_count > 2;
    words[0] = program;
    words[1] = "bench";
    memcpy(words + 2, has_task ? asked->list + 2 : usual_job,
           has_task ? sizeof *words : sizeof usual_job);
    count = has_task ? 3 : 2 + sizeof usual_job / sizeof *words;
    memcpy(words + count, start, sizeof start);
    add_typed(asked, words, count + sizeof start / sizeof *words);

    child_result result;
    rt_status status = child_run(execute, words, true, &result, error);
    if (status == RT_OK) {
        status = result.exit_status == 0 ? report_parse(result.output, program, report, error)
                                         : fail_turn(program, result, error);
    }
    free(result.output);
    free(result.messages);
    free(words);
    return status;
}
