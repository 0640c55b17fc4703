#include "base/input.h"

#include "rt/guard.h"

#include <fcntl.h>
#include <htslib/bgzf.h>
#include <htslib/hfile.h>
#include <htslib/hts_log.h>
#include <htslib/vcf.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCK = 1 << 14 };

struct input {
    char *title;
    hFILE *stream;
    BGZF *blocks; /* once it is there, it owns `stream` */
    kstring_t bytes;

    htsFile *calls; /* for BCF; it owns `blocks` */
    bcf_hdr_t *header;
    bcf1_t *record;
};

/* After a call of htslib's has failed. Clear errno before that call. */
static rt_status fail_reading(const input *file, rt_error *error) {
    if (errno == ENOMEM) {
        return RT_FAIL_MEMORY(error);
    }
    const int code = herrno(file->stream);
    return code != 0 ? RT_FAIL(error, code == EISDIR ? RT_ERROR_INPUT : RT_ERROR_IO, "%s: %s",
                               file->title, strerror(code))
                     : RT_FAIL(error, RT_ERROR_INPUT, "%s: it is damaged or has been cut short",
                               file->title);
}

static rt_status fail_unended(const input *file, rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "%s: it lacks BGZF's last block, so it has been cut short or added to",
                   file->title);
}

static rt_status check_format(const input *file, const htsFormat *format, rt_error *error) {
    const enum htsExactFormat kind = format->format;
    const bool is_binary = kind == bam || kind == cram || kind == bai || kind == csi || kind == tbi;
    if (!is_binary && (format->compression == no_compression || format->compression == gzip ||
                       format->compression == bgzf)) {
        return RT_OK;
    }
    char *description = hts_format_description(format);
    if (description == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    /* htslib calls the contents unknown where it does not look inside. */
    static const char unknown[] = "unknown ";
    const size_t lead = strncmp(description, unknown, strlen(unknown)) == 0 ? strlen(unknown) : 0;
    rt_error_set(error, RT_ERROR_INPUT, "%s: this is %s; %s", file->title, description + lead,
                 kind == bam || kind == cram ? "'samtools fastq' gives its reads as text"
                                             : "rt reads text that is plain, gzip or BGZF");
    free(description);
    return RT_ERROR_INPUT;
}

/* htslib gets a descriptor, since it would take a name such as "ftp:x" for an address. */
static rt_status open_stream(input *file, const char *path, rt_error *error) {
    const bool is_standard = strcmp(path, "-") == 0;
    file->title = strdup(is_standard ? "standard input" : path);
    if (file->title == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const int descriptor =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return rt_fail_opening(error, file->title);
    }
    file->stream = hdopen(descriptor, "r");
    if (file->stream == NULL) {
        close(descriptor);
        return RT_FAIL_MEMORY(error);
    }
    return RT_OK;
}

rt_status input_open(const char *path, input **made, rt_error *error) {
    input *file = *made = calloc(1, sizeof *file);
    if (file == NULL || ks_resize(&file->bytes, BLOCK + 1) != 0) {
        return RT_FAIL_MEMORY(error);
    }
    hts_set_log_level(HTS_LOG_OFF);
    RT_TRY(rt_guard_input(path, error));
    RT_TRY(open_stream(file, path, error));
    htsFormat format = {.specific = NULL};
    errno = 0;
    if (hts_detect_format(file->stream, &format) != 0) {
        return fail_reading(file, error);
    }
    RT_TRY(check_format(file, &format, error));
    if (format.format == bcf) {
        file->calls = hts_hopen(file->stream, "-", "r");
        file->blocks = file->calls != NULL ? file->calls->fp.bgzf : NULL;
    } else {
        file->blocks = bgzf_hopen(file->stream, "r");
    }
    /* The two disagree when a file ends within gzip's header. */
    if (file->blocks == NULL || bgzf_compression(file->blocks) != (int)format.compression) {
        return fail_reading(file, error);
    }
    /* A named file is refused before any work. A pipe shows only at its end that it is whole. */
    return format.compression == bgzf && strcmp(path, "-") != 0 && bgzf_check_EOF(file->blocks) == 0
               ? fail_unended(file, error)
               : RT_OK;
}

void input_close(input *file) {
    if (file == NULL) {
        return;
    }
    if (file->record != NULL) {
        bcf_destroy(file->record);
    }
    if (file->header != NULL) {
        bcf_hdr_destroy(file->header);
    }
    if (file->blocks != NULL) {
        /* htslib frees nothing if the stream has had an error. */
        hclearerr(file->stream);
        (void)(file->calls != NULL ? hts_close(file->calls) : bgzf_close(file->blocks));
    } else if (file->stream != NULL) {
        hclose_abruptly(file->stream);
    }
    free(file->bytes.s);
    free(file->title);
    free(file);
}

const char *input_title(const input *file) { return file->title; }

/* The header at first, and then a record at a time. */
static bool read_bcf(input *file) {
    if (file->header == NULL) {
        file->header = bcf_hdr_read(file->calls);
        file->record = bcf_init();
        return file->header != NULL && file->record != NULL &&
               bcf_hdr_format(file->header, 0, &file->bytes) == 0;
    }
    const int result = bcf_read(file->calls, file->header, file->record);
    return result >= 0 ? vcf_format(file->header, file->record, &file->bytes) == 0 : result == -1;
}

static bool read_block(input *file) {
    const ssize_t size = bgzf_read(file->blocks, file->bytes.s, BLOCK);
    file->bytes.l = size > 0 ? (size_t)size : 0;
    return size >= 0;
}

rt_status input_read(input *file, const char **bytes, size_t *size, rt_error *error) {
    file->bytes.l = 0;
    errno = 0;
    if (!(file->calls != NULL ? read_bcf(file) : read_block(file))) {
        return fail_reading(file, error);
    }
    file->bytes.s[file->bytes.l] = '\0';
    *bytes = file->bytes.s;
    *size = file->bytes.l;
    return file->blocks->no_eof_block ? fail_unended(file, error) : RT_OK;
}
