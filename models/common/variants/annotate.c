#include "variants/annotate.h"

#include "driver/driver.h"
#include "formats/names.h"

#include <inttypes.h>

const rt_option annotate_format =
    RT_OPTION("format", .type = RT_OPTION_WORD, .fallback = "auto", .words = "auto|vcf|tsv",
              .help = "auto is VCF, unless the output's name ends in .tsv or there is one variant");

typedef enum value { SCORE, SKIP, FLAGS, FORM, VALUE_COUNT } value;
static const char *const keys[VALUE_COUNT] = {"RT_SCORE", "RT_SKIP", "RT_FLAGS", "RT_FORM"};

/* An earlier run's values make way for this one's. */
static bool starts_with_key(const char *text) {
    bool found = false;
    for (value which = 0; which < VALUE_COUNT; which++) {
        found = found || (strcspn(text, "=,;") == strlen(keys[which]) &&
                          strncmp(text, keys[which], strlen(keys[which])) == 0);
    }
    return found;
}

static void add_vcf_header(const calls *all, const char *meaning, buffer *header) {
    static const char info[] = "##INFO=<ID=";
    const char *const meanings[VALUE_COUNT] = {
        meaning, "Why rt gave the ALT no score",
        "clamped: a contig's end moved the window; long: an allele has over 16 bases; unseen: the "
        "edit changes no token",
        "POS:REF:ALT as it was scored, after trimming or alignment"};
    for (const char *line = vcf_meta(all->file); *line != '\0'; line = strchr(line, '\n') + 1) {
        if (strncmp(line, info, strlen(info)) != 0 || !starts_with_key(line + strlen(info))) {
            buffer_add(header, line, strcspn(line, "\n") + 1);
        }
    }
    for (value which = 0; which < VALUE_COUNT; which++) {
        buffer_print(header, "%s%s,Number=A,Type=%s,Description=\"%s\">\n", info, keys[which],
                     which == SCORE ? "Float" : "String", meanings[which]);
    }
    buffer_print(header, "%s", vcf_columns(all->file));
}

rt_status annotate_start(annotation *how, const calls *all, const rt_job *job, const char *task,
                         const char *meaning, buffer *header, rt_error *error) {
    const char *output = rt_config_get(job->config, task, &driver_output).text;
    const rt_setting format = rt_config_get(job->config, task, &annotate_format);
    how->as_vcf = format.word == 0 ? !spool_has_suffix(output, ".tsv") &&
                                         (all->file != NULL || spool_has_suffix(output, ".vcf"))
                                   : format.word == 1;
    if (format.word == 0 && spool_has_suffix(output, ".bcf")) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: rt writes no BCF; end the name in .vcf.gz",
                       output);
    }
    if (how->as_vcf && all->file == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: one variant is written as TSV, not VCF",
                       all->source);
    }
    if (how->as_vcf) {
        add_vcf_header(all, meaning, header);
    } else {
        buffer_print(header,
                     "chrom\tpos\tref\talt\trt_skip\trt_flags\trt_form\trt_method\trt_score\n");
    }
    return header->failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static bool has_value(const call *scored, const allele *each, value which) {
    if (each->reason != SKIP_NONE || which == SKIP) {
        return each->reason != SKIP_NONE && which == SKIP;
    }
    const bool is_moved = each->change.start + 1 != scored->line.position ||
                          strlen(each->change.alt) != strlen(each->text);
    return which == SCORE || (which == FLAGS ? each->flags != 0 : is_moved);
}

static void add_flags(uint32_t flags, buffer *text) {
    static const char *const names[] = {"clamped", "long", "unseen"};
    for (uint32_t bit = 0; bit < sizeof names / sizeof names[0]; bit++) {
        if ((flags >> bit & 1U) != 0) {
            buffer_print(text, "%s%s", (flags & ((1U << bit) - 1)) != 0 ? "|" : "", names[bit]);
        }
    }
}

static void add_value(const call *scored, const allele *each, value which, buffer *text) {
    if (!has_value(scored, each, which)) {
        buffer_add(text, ".", 1);
    } else if (which == SCORE) {
        buffer_print(text, "%.9g", (double)(float)each->score);
    } else if (which == FORM) {
        buffer_print(text, "%" PRId64 ":%s:%s", each->change.start + 1, each->change.ref,
                     each->change.alt);
    } else if (which == SKIP) {
        buffer_print(text, "%s", skip_name(each->reason));
    } else {
        add_flags(each->flags, text);
    }
}

/* A key is left out if no ALT has a value for it. */
static void add_info(const call *scored, const char *given, buffer *text) {
    const size_t start = text->size;
    for (const char *item = given; item != NULL && *item != '\0' && strcmp(given, ".") != 0;) {
        const size_t size = strcspn(item, ";");
        if (size > 0 && !starts_with_key(item)) {
            buffer_print(text, "%s%.*s", text->size > start ? ";" : "", (int)size, item);
        }
        item += size + (item[size] == ';');
    }
    for (value which = 0; which < VALUE_COUNT; which++) {
        bool is_needed = false;
        for (int32_t i = 0; i < scored->count; i++) {
            is_needed = is_needed || has_value(scored, &scored->alleles[i], which);
        }
        /* A record whose ALT is '.' has no allele to give a value to. */
        for (int32_t i = 0;
             is_needed && strcmp(scored->line.fields[VCF_ALT], ".") != 0 && i < scored->count;
             i++) {
            if (i == 0) {
                buffer_print(text, "%s%s", text->size > start ? ";" : "", keys[which]);
            }
            buffer_add(text, i == 0 ? "=" : ",", 1);
            add_value(scored, &scored->alleles[i], which, text);
        }
    }
    buffer_add(text, ".", text->size == start);
}

/* A line that is no record passes through as it is. */
static void add_vcf_line(const call *scored, buffer *text) {
    const bool is_record = scored->line.position >= 0;
    char *const *fields = scored->line.fields;
    for (int32_t i = 0; i < VCF_FIELDS && (fields[i] != NULL || (is_record && i < VCF_REST)); i++) {
        buffer_add(text, "\t", i > 0);
        if (is_record && i == VCF_INFO) {
            add_info(scored, fields[i], text);
        } else {
            buffer_print(text, "%s", fields[i] != NULL ? fields[i] : ".");
        }
    }
    buffer_add(text, "\n", 1);
}

static void add_tsv_line(const annotation *how, const call *scored, const allele *each,
                         buffer *text) {
    char *const *fields = scored->line.fields;
    const char *const cells[] = {fields[VCF_CHROM], fields[VCF_POS], fields[VCF_REF], each->text};
    for (size_t i = 0; i < 4; i++) {
        buffer_add_cell(text, cells[i] != NULL ? cells[i] : ".");
        buffer_add(text, "\t", 1);
    }
    for (value which = SKIP; which < VALUE_COUNT; which++) {
        add_value(scored, each, which, text);
        buffer_add(text, "\t", 1);
    }
    buffer_print(text, "%s\t", how->method);
    if (each->reason == SKIP_NONE) {
        add_value(scored, each, SCORE, text);
    }
    buffer_add(text, "\n", 1);
}

void annotate_call(const annotation *how, const call *scored, buffer *text) {
    if (how->as_vcf) {
        add_vcf_line(scored, text);
    }
    for (int32_t i = 0; !how->as_vcf && i < scored->count; i++) {
        add_tsv_line(how, scored, &scored->alleles[i], text);
    }
}
