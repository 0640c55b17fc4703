#include "qualities.h"

#include "draws.h"
#include "rt/text.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>
#include <unistd.h>

enum { MOST_LESSONS = 100000, LONGEST_LINE = 1 << 24 };

/* NovaSeq 6000's three scores. The rates are made up: low scores come in short runs, and more often
 * late in a read and in the second mate. */
static void weigh_binned(quality_profile *profile, int32_t mate) {
    enum { HIGH = 37, MIDDLE = 25, LOW = 11, WHOLE = 10000, STEEPEST = 300 };
    for (int32_t cycle = 0; cycle < profile->cycles; cycle++) {
        const uint32_t place = (uint32_t)(cycle < STEEPEST ? cycle : STEEPEST);
        const uint32_t falls = (150 + place * place / 64) * (2 + (uint32_t)mate) / 2;
        const struct {
            int32_t before;
            uint32_t middle, low;
        } rows[] = {
            {ANY_SCORE, falls * 3 / 5, falls * 2 / 5}, {MIDDLE, 1800, 1200}, {LOW, 2000, 3000}};
        for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
            uint32_t *weights = profile->weights[cycle][rows[i].before];
            weights[HIGH] = WHOLE - rows[i].middle - rows[i].low;
            weights[MIDDLE] = rows[i].middle;
            weights[LOW] = rows[i].low;
        }
    }
}

static bool is_score(double number) {
    return number >= 0 && number < SCORE_COUNT && number == floor(number);
}

static rt_status weigh_line(rt_setting setting, const char *numbers, quality_profile *profile,
                            rt_error *error) {
    double first;
    double last;
    if (!parse_pair(numbers, &first, &last) || !is_score(first) || !is_score(last)) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: expected linear:FIRST,LAST with whole scores from 0 to %d, not '%.200s'",
            setting.origin, SCORE_COUNT - 1, setting.text);
    }
    for (int32_t cycle = 0; cycle < profile->cycles; cycle++) {
        const double rise = cycle > 0 ? (last - first) * cycle / (profile->cycles - 1) : 0;
        profile->weights[cycle][ANY_SCORE][lround(first + rise)] = 1;
    }
    return RT_OK;
}

/* Learning from FASTQ */

typedef struct lesson {
    const char *path;
    rt_text *text;
    quality_profile *profile;
    uint64_t reads, bases, score_sum;
    int32_t cycles;
    int32_t lowest, highest;
} lesson;

static rt_status fail_at_line(const lesson *state, const char *fault, rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": %s", state->path,
                   rt_text_line_number(state->text), fault);
}

/* The next line that is not blank, without blanks around it; or NULL. */
static rt_status read_line(const lesson *state, char **line, rt_error *error) {
    do {
        RT_TRY(rt_text_read(state->text, line, error));
        if (*line != NULL) {
            *line += strspn(*line, " \t\x1A");
        }
    } while (*line != NULL && **line == '\0');
    for (char *end = *line != NULL ? strchr(*line, '\0') : NULL;
         end != NULL && (end[-1] == ' ' || end[-1] == '\t');) {
        *--end = '\0';
    }
    return RT_OK;
}

static rt_status read_more(const lesson *state, char **line, rt_error *error) {
    RT_TRY(read_line(state, line, error));
    return *line != NULL ? RT_OK : fail_at_line(state, "the file ends inside a read", error);
}

/* Bases and scores may each take several lines. */
static rt_status learn_read(lesson *state, rt_error *error) {
    char *line;
    size_t bases = 0;
    RT_TRY(read_more(state, &line, error));
    while (line[0] != '+') {
        if (line[0] == '@') {
            return fail_at_line(state, "expected a line that starts with '+'", error);
        }
        bases += strlen(line);
        RT_TRY(read_more(state, &line, error));
    }
    int32_t before = ANY_SCORE;
    for (size_t cycle = 0; cycle < bases;) {
        RT_TRY(read_more(state, &line, error));
        if (cycle + strlen(line) > bases) {
            return fail_at_line(state, "the read's scores are not as many as its bases", error);
        }
        for (; *line != '\0'; line++, cycle++) {
            const int32_t score = (unsigned char)*line - '!';
            if (score < 0 || score >= SCORE_COUNT) {
                return fail_at_line(state, "a score is not one of '!' to '~'", error);
            }
            state->lowest = score < state->lowest ? score : state->lowest;
            state->highest = score > state->highest ? score : state->highest;
            if (cycle < (size_t)state->profile->cycles) {
                state->profile->weights[cycle][ANY_SCORE][score]++;
                state->profile->weights[cycle][before][score] += before != ANY_SCORE;
                state->cycles = (int32_t)cycle < state->cycles ? state->cycles : (int32_t)cycle + 1;
                state->bases++;
                state->score_sum += (uint64_t)score;
            }
            before = score;
        }
    }
    return RT_OK;
}

static rt_status learn_reads(lesson *state, rt_error *error) {
    for (char *line; state->reads < MOST_LESSONS; state->reads++) {
        RT_TRY(read_line(state, &line, error));
        if (line == NULL) {
            break;
        }
        if (line[0] != '@') {
            return fail_at_line(state, "expected a FASTQ read, which starts with '@'", error);
        }
        RT_TRY(learn_read(state, error));
    }
    return state->bases > 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: there are no scores to learn", state->path);
}

/* Phred+64 runs from ';' (Solexa's −5) to about 'i'. Short reads in Phred+33 end by 'S', which is
 * 50, and long reads that score higher have low scores too, or nothing but the highest. */
static bool is_phred64(const lesson *state) {
    return state->lowest >= ';' - '!' && state->lowest <= 'j' - '!' && state->highest > 'S' - '!';
}

static rt_status learn(const char *path, rule_set *rules, const rt_observer *observer,
                       quality_profile *profile, rt_error *error) {
    lesson state = {.path = path, .profile = profile, .lowest = SCORE_COUNT};
    RT_TRY(rt_text_open(path, LONGEST_LINE, &state.text, error));
    const rt_status status = learn_reads(&state, error);
    rt_text_close(state.text);
    RT_TRY(status);
    if (is_phred64(&state) && !rules_keep_first(rules, "read Phred+64 scores 31 too high")) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: its scores run from '%c' to '%c', so they are Phred+64; convert them to "
            "Phred+33, as 'seqkit convert' does",
            path, state.lowest + '!', state.highest + '!');
    }
    rt_say(observer, RT_NOTE, "%s: learnt %d cycles from %" PRIu64 " reads, mean score %.1f%s",
           path, state.cycles, state.reads, (double)state.score_sum / (double)state.bases,
           state.cycles < profile->cycles ? "; any later cycle draws as the last does" : "");
    profile->cycles = state.cycles;
    return RT_OK;
}

static rt_status weigh(rt_setting setting, int32_t mate, rule_set *rules,
                       const rt_observer *observer, quality_profile *profile, rt_error *error) {
    const char *numbers = parse_name(setting.text, "linear");
    if (numbers != NULL) {
        return weigh_line(setting, numbers, profile, error);
    }
    if (strcasecmp(setting.text, "binned") == 0) {
        weigh_binned(profile, mate);
        return RT_OK;
    }
    if (access(setting.text, F_OK) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: expected binned, linear:FIRST,LAST, none or a FASTQ file that exists, "
                       "not '%.200s'",
                       setting.origin, setting.text);
    }
    profile->is_file = true;
    return learn(setting.text, rules, observer, profile, error);
}

rt_status profile_make(rt_setting setting, int32_t mate, int64_t cycles, rule_set *rules,
                       const rt_observer *observer, quality_profile *profile, rt_error *error) {
    *profile = (quality_profile){.cycles = cycles < MOST_CYCLES ? (int32_t)cycles : MOST_CYCLES};
    profile->weights = calloc((size_t)profile->cycles, sizeof *profile->weights);
    if (profile->weights == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(weigh(setting, mate, rules, observer, profile, error));
    for (int32_t cycle = 0; cycle < profile->cycles; cycle++) {
        for (int32_t before = 0; before <= ANY_SCORE; before++) {
            uint32_t *weights = profile->weights[cycle][before];
            for (int32_t score = SCORE_COUNT - 1; score > 0; score--) {
                if (weights[score] > 0) {
                    weights[score - 1] += weights[score];
                    profile->highest = score > profile->highest ? score : profile->highest;
                }
            }
        }
    }
    return RT_OK;
}

void profile_free(quality_profile *profile) { free(profile->weights); }
