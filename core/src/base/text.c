#include "rt/text.h"

#include "base/input.h"
#include "base/support.h"

#include <inttypes.h>
#include <stdlib.h>

typedef enum encoding { UTF8, UTF16_LITTLE, UTF16_BIG } encoding;

enum { END = -1, FIRST_CAPACITY = 1 << 14 };

struct rt_text {
    input *file;
    rt_error fault; /* the file's, which ends its bytes */
    encoding encoding;
    int32_t ending; /* of the last line: CR, LF or END */
    uint64_t line_number;
    size_t longest;
    LIST(char) line;
    const char *block; /* with a terminator */
    size_t taken, filled;
};

/* False at the end of the file, or at a fault, which check_stream reports. */
static bool has_byte(rt_text *text) {
    if (text->taken == text->filled && text->fault.status == RT_OK) {
        text->taken = 0;
        if (input_read(text->file, &text->block, &text->filled, &text->fault) != RT_OK) {
            text->filled = 0;
        }
    }
    return text->taken < text->filled;
}

static int32_t next_byte(rt_text *text) {
    return has_byte(text) ? (unsigned char)text->block[text->taken++] : END;
}

static encoding take_byte_order_mark(rt_text *text) {
    const encoding found = !has_byte(text)                            ? UTF8
                           : strncmp(text->block, "\xFF\xFE", 2) == 0 ? UTF16_LITTLE
                           : strncmp(text->block, "\xFE\xFF", 2) == 0 ? UTF16_BIG
                                                                      : UTF8;
    text->taken = found == UTF8 ? 0 : 2;
    return found;
}

rt_status rt_text_open(const char *path, size_t longest, rt_text **text, rt_error *error) {
    rt_text *made = calloc(1, sizeof *made);
    const rt_status status =
        made == NULL ? RT_FAIL_MEMORY(error) : input_open(path, &made->file, error);
    if (status != RT_OK) {
        rt_text_close(made);
        return status;
    }
    made->longest = longest;
    made->encoding = take_byte_order_mark(made);
    *text = made;
    return RT_OK;
}

void rt_text_close(rt_text *text) {
    if (text == NULL) {
        return;
    }
    input_close(text->file);
    free(text->line.items);
    free(text);
}

uint64_t rt_text_line_number(const rt_text *text) { return text->line_number; }

bool rt_text_line_is_ended(const rt_text *text) { return text->ending != END; }

/* A byte of UTF-8, or a 16-bit unit of UTF-16. */
static int32_t next_unit(rt_text *text) {
    const int32_t first = next_byte(text);
    if (text->encoding == UTF8 || first < 0) {
        return first;
    }
    const int32_t second = next_byte(text);
    if (second < 0) {
        return END;
    }
    return text->encoding == UTF16_LITTLE ? second << 8 | first : first << 8 | second;
}

static bool put_byte(rt_text *text, int32_t byte) {
    char *place = LIST_PUSH(&text->line);
    if (place != NULL) {
        *place = (char)byte;
    }
    return place != NULL;
}

/* The byte last taken, and those after it in the block, up to a line's end or its limit. */
static bool put_run(rt_text *text) {
    const char *run = text->block + text->taken - 1;
    const size_t room = text->longest - text->line.count;
    const size_t length = strcspn(run, "\r\n");
    const size_t size = length < room ? length : room;
    size_t capacity = text->line.capacity > 0 ? text->line.capacity : FIRST_CAPACITY;
    while (capacity < text->line.count + size) {
        capacity *= 2;
    }
    char *items =
        capacity > text->line.capacity ? realloc(text->line.items, capacity) : text->line.items;
    if (items == NULL) {
        return false;
    }
    memcpy(items + text->line.count, run, size);
    text->line.items = items;
    text->line.capacity = capacity;
    text->line.count += size;
    text->taken += size - 1;
    return true;
}

static bool put_utf16(rt_text *text, int32_t unit) {
    static const int32_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int32_t point = unit;
    if (unit >= 0xD800 && unit < 0xDC00) {
        point = 0x10000 + ((unit & 0x3FF) << 10) + (next_unit(text) & 0x3FF);
    }
    const int32_t extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    bool stored = put_byte(text, leads[extra] | point >> (6 * extra));
    for (int32_t left = extra - 1; left >= 0 && stored; left--) {
        stored = put_byte(text, 0x80 | ((point >> (6 * left)) & 0x3F));
    }
    return stored;
}

/* Marks turn up inside a file when files are joined. */
static void drop_marks_and_odd_spaces(char *line) {
    char *to = line + strcspn(line, "\xEF\xC2");
    for (const char *from = to; *from != '\0';) {
        if (strncmp(from, "\xEF\xBB\xBF", 3) == 0) {
            from += 3;
        } else if (strncmp(from, "\xC2\xA0", 2) == 0) {
            *to++ = ' ';
            from += 2;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

static rt_status check_stream(const rt_text *text, rt_error *error) {
    if (text->fault.status != RT_OK) {
        *error = text->fault;
    }
    return text->fault.status;
}

/* htslib does not know spreadsheets. Their first zero byte comes just after their signature. */
static rt_status fail_binary(const rt_text *text, rt_error *error) {
    const char *start = text->line_number == 1 && text->line.count >= 4 ? text->line.items : "";
    const char *book = strncmp(start, "PK\3\4", 4) == 0 ? "an xlsx workbook or another zip archive"
                       : strncmp(start, "\xD0\xCF\x11\xE0", 4) == 0
                           ? "an xls workbook or another Office file"
                           : NULL;
    return book != NULL
               ? RT_FAIL(error, RT_ERROR_INPUT, "%s: this is %s; save it as CSV or other text",
                         input_title(text->file), book)
               : RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": a zero byte; this is not text",
                         input_title(text->file), text->line_number);
}

rt_status rt_text_read(rt_text *text, char **line, rt_error *error) {
    *line = NULL;
    text->line.count = 0;
    int32_t unit = next_unit(text);
    if (unit == '\n' && text->ending == '\r') {
        unit = next_unit(text);
    }
    if (unit == END) {
        return check_stream(text, error);
    }
    text->line_number++;
    for (; unit != END && unit != '\n' && unit != '\r'; unit = next_unit(text)) {
        if (unit == 0) {
            return fail_binary(text, error);
        }
        if (text->line.count >= text->longest) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": the line is over %zu bytes long",
                           input_title(text->file), text->line_number, text->longest);
        }
        if (!(text->encoding == UTF8 ? put_run(text) : put_utf16(text, unit))) {
            return RT_FAIL_MEMORY(error);
        }
    }
    if (unit == END) {
        RT_TRY(check_stream(text, error));
    }
    text->ending = unit;
    if (!put_byte(text, 0)) {
        return RT_FAIL_MEMORY(error);
    }
    drop_marks_and_odd_spaces(text->line.items);
    *line = text->line.items;
    return RT_OK;
}
