#include "variants/vcf.h"

#include "formats/buffer.h"
#include "formats/names.h"
#include "rt/text.h"

#include <fcntl.h>
#include <htslib/hfile.h>
#include <htslib/hts_log.h>
#include <htslib/vcf.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_LINE = 1 << 30, LONGEST_HEADER = 1 << 28 };

struct vcf_file {
    const char *name;
    buffer meta, columns;
    char *waiting; /* the first record, which ended the header */
    uint64_t number;

    rt_text *text; /* for VCF, and the rest for BCF */
    htsFile *binary;
    bcf_hdr_t *header;
    bcf1_t *record;
    kstring_t formatted;
    char *header_left; /* within `formatted` */
};

/* Leaves file->binary NULL for text, which rt/text.h reads in more of its forms. */
static rt_status open_if_binary(vcf_file *file, const char *path, const rt_observer *observer,
                                rt_error *error) {
    struct stat facts;
    const bool is_file =
        strcmp(path, "-") != 0 && stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
    const int descriptor = is_file ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0) {
        return RT_OK;
    }
    hFILE *stream = hdopen(descriptor, "r");
    if (stream == NULL) {
        close(descriptor);
        return RT_FAIL_MEMORY(error);
    }
    htsFile *opened = hts_hopen(stream, "-", "r");
    if (opened == NULL) {
        hclose_abruptly(stream);
        return RT_OK;
    }
    if (hts_get_format(opened)->compression == bgzf && hts_check_EOF(opened) == 0) {
        rt_say(observer, RT_WARNING,
               "%s: it lacks BGZF's last block, so it may have been cut short", path);
    }
    if (hts_get_format(opened)->format != bcf) {
        hts_close(opened);
        return RT_OK;
    }
    file->binary = opened;
    file->header = bcf_hdr_read(opened);
    file->record = bcf_init();
    if (file->header == NULL || file->record == NULL ||
        bcf_hdr_format(file->header, 0, &file->formatted) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: its BCF header is damaged", path);
    }
    file->header_left = file->formatted.s;
    return RT_OK;
}

static rt_status read_binary(vcf_file *file, char **line, rt_error *error) {
    if (file->header_left != NULL && *file->header_left != '\0') {
        *line = strsep(&file->header_left, "\n");
        return RT_OK;
    }
    file->header_left = NULL;
    file->formatted.l = 0;
    file->number++;
    const int result = bcf_read(file->binary, file->header, file->record);
    if (result < -1 ||
        (result >= 0 && vcf_format(file->header, file->record, &file->formatted) != 0)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: record %" PRIu64 " is damaged or cut short",
                       file->name, file->number);
    }
    *line = result >= 0 ? file->formatted.s : NULL;
    return RT_OK;
}

/* The next line that is not blank, without blanks at its end. */
static rt_status read_line(vcf_file *file, char **line, rt_error *error) {
    for (;;) {
        RT_TRY(file->binary != NULL ? read_binary(file, line, error)
                                    : rt_text_read(file->text, line, error));
        file->number = file->binary != NULL ? file->number : rt_text_line_number(file->text);
        if (*line == NULL) {
            return RT_OK;
        }
        size_t size = strlen(*line);
        while (size > 0 && strchr(" \t\n", (*line)[size - 1]) != NULL) {
            size--;
        }
        (*line)[size] = '\0';
        if (size > 0) {
            return RT_OK;
        }
    }
}

static rt_status read_header(vcf_file *file, rt_error *error) {
    char *line;
    RT_TRY(read_line(file, &line, error));
    if (line == NULL || strncmp(line, "##fileformat=", strlen("##fileformat=")) != 0) {
        buffer_print(&file->meta, "##fileformat=VCFv4.2\n");
    }
    while (line != NULL && line[0] == '#') {
        if (line[1] == '#') {
            buffer_print(&file->meta, "%s\n", line);
        } else if (strncmp(line, "#CHROM\t", strlen("#CHROM\t")) == 0 &&
                   strstr(line, "\tINFO") != NULL) {
            file->columns.size = 0;
            buffer_print(&file->columns, "%s\n", line);
        }
        if (file->meta.size > LONGEST_HEADER) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: the header is over 256 MiB", file->name);
        }
        RT_TRY(read_line(file, &line, error));
    }
    file->waiting = line;
    if (file->columns.size == 0) {
        buffer_print(&file->columns, "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n");
    }
    return file->meta.failed || file->columns.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

rt_status vcf_file_open(const char *path, const rt_observer *observer, vcf_file **made,
                        rt_error *error) {
    vcf_file *file = *made = calloc(1, sizeof *file);
    if (file == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    file->name = input_name(path);
    hts_set_log_level(HTS_LOG_OFF);
    RT_TRY(open_if_binary(file, path, observer, error));
    RT_TRY(file->binary != NULL ? RT_OK : rt_text_open(path, LONGEST_LINE, &file->text, error));
    return read_header(file, error);
}

void vcf_file_close(vcf_file *file) {
    if (file == NULL) {
        return;
    }
    if (file->record != NULL) {
        bcf_destroy(file->record);
    }
    if (file->header != NULL) {
        bcf_hdr_destroy(file->header);
    }
    if (file->binary != NULL) {
        hts_close(file->binary);
    }
    rt_text_close(file->text);
    free(file->formatted.s);
    buffer_free(&file->meta);
    buffer_free(&file->columns);
    free(file);
}

const char *vcf_meta(const vcf_file *file) { return file->meta.data; }
const char *vcf_columns(const vcf_file *file) { return file->columns.data; }

/* The value of a key such as "ID=" in the line that ends at `end`; NULL if it has none. */
static const char *find_value(const char *line, const char *end, const char *key) {
    for (const char *at = line; at < end; at++) {
        if ((*at == '<' || *at == ',') && strncmp(at + 1, key, strlen(key)) == 0) {
            return at + 1 + strlen(key);
        }
    }
    return NULL;
}

int64_t vcf_contig_length(const vcf_file *file, const char *name) {
    for (const char *line = file->meta.data; (line = strstr(line, "\n##contig=<")) != NULL;
         line++) {
        const char *end = strchr(line + 1, '\n');
        const char *id = find_value(line, end, "ID=");
        if (id != NULL && strcspn(id, ",>") == strlen(name) &&
            strncmp(id, name, strlen(name)) == 0) {
            const char *length = find_value(line, end, "length=");
            return length != NULL ? strtoll(length, NULL, 10) : 0;
        }
    }
    return 0;
}

/* A spreadsheet puts quotes round a cell that holds a comma or a semicolon. */
static void unquote(char *field) {
    const size_t size = field != NULL ? strlen(field) : 0;
    if (size >= 2 && field[0] == '"' && strchr(field + 1, '"') == field + size - 1) {
        memmove(field, field + 1, size - 2);
        field[size - 2] = '\0';
    }
}

rt_status vcf_split(const char *text, vcf_line *made, rt_error *error) {
    char *rest = strdup(text);
    if (rest == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int32_t i = 0; i < VCF_REST; i++) {
        made->fields[i] = strsep(&rest, "\t");
        unquote(made->fields[i]);
    }
    made->fields[VCF_REST] = rest;
    const char *position = made->fields[VCF_POS];
    const size_t digits = position != NULL ? strspn(position, "0123456789") : 0;
    const bool is_record = made->fields[VCF_ALT] != NULL && made->fields[VCF_REF][0] != '\0' &&
                           digits > 0 && digits < 18 && position[digits] == '\0';
    made->position = is_record ? strtoll(position, NULL, 10) : -1;
    return RT_OK;
}

rt_status vcf_file_read(vcf_file *file, vcf_line *next, rt_error *error) {
    *next = (vcf_line){.position = -1};
    char *line = file->waiting;
    file->waiting = NULL;
    /* Files that were joined have header lines among the records. */
    while (line == NULL || line[0] == '#') {
        RT_TRY(read_line(file, &line, error));
        if (line == NULL) {
            return RT_OK;
        }
    }
    next->number = file->number;
    return vcf_split(line, next, error);
}
