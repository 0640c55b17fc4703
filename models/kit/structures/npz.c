/* By NumPy's description of its format, versions 1.0 to 3.0. */
#include "structures/npz.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unzip.h>

enum { LONGEST_HEADER = 10000, CHUNK = 4096 };

typedef struct array {
    char kind; /* NumPy's letter */
    size_t size;
    bool is_big_endian, is_by_columns;
    rt_shape shape;
} array;

static bool read_bytes(unzFile file, void *data, size_t size) {
    return unzReadCurrentFile(file, data, (unsigned)size) == (int)size;
}

/* What follows a key of the header's dictionary; "" if it has none. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at != NULL ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_header(const char *header, array *parsed) {
    const char *type = value_of(header, "descr");
    const char *shape = value_of(header, "shape");
    if (strlen(type) < 4 || strchr("<>|", type[0]) == NULL || strchr("'\"", type[3]) == NULL ||
        shape[0] != '(') {
        return false;
    }
    *parsed = (array){type[1],
                      (size_t)(type[2] - '0'),
                      type[0] == '>',
                      value_of(header, "fortran_order")[0] == 'T',
                      {0, {0}}};
    for (shape++;; parsed->shape.rank++) {
        char *end;
        shape += strspn(shape, "L, ");
        const int64_t extent = strtoll(shape, &end, 10);
        if (end == shape || parsed->shape.rank == RT_MAX_RANK) {
            break;
        }
        parsed->shape.extent[parsed->shape.rank] = extent;
        shape = end;
    }
    const char *sizes = parsed->kind == 'f'                   ? "248"
                        : strchr("iub", parsed->kind) != NULL ? "1248"
                                                              : "";
    return shape[0] == ')' && strchr(sizes, type[2]) != NULL;
}

static bool read_header(unzFile file, array *parsed) {
    unsigned char start[12] = {0};
    if (!read_bytes(file, start, 10) || memcmp(start, "\x93NUMPY", 6) != 0 || start[6] < 1 ||
        start[6] > 3 || (start[6] > 1 && !read_bytes(file, start + 10, 2))) {
        return false;
    }
    const size_t size = start[8] | (size_t)start[9] << 8;
    char header[LONGEST_HEADER + 1] = "";
    return size <= LONGEST_HEADER && start[10] + start[11] == 0 && read_bytes(file, header, size) &&
           parse_header(header, parsed);
}

static double number_at(const array *of, const unsigned char *bytes) {
    uint64_t bits = 0;
    for (size_t i = 0; i < of->size; i++) {
        bits = bits << 8 | bytes[of->is_big_endian ? i : of->size - 1 - i];
    }
    if (of->kind != 'f') {
        const bool is_negative =
            of->kind == 'i' && bytes[of->is_big_endian ? 0 : of->size - 1] >= 128;
        return is_negative ? -1 - (double)(~bits & UINT64_MAX >> (64 - 8 * of->size))
                           : (double)bits;
    }
    if (of->size == 2) {
        const int power = (int)(bits >> 10 & 31);
        const double part = (double)(bits & 1023);
        const double size = power == 31  ? (part > 0 ? NAN : INFINITY)
                            : power == 0 ? ldexp(part, -24)
                                         : ldexp(part + 1024, power - 25);
        return bits >> 15 != 0 ? -size : size;
    }
    const uint32_t low = (uint32_t)bits;
    float single;
    double wide;
    memcpy(&single, &low, sizeof single);
    memcpy(&wide, &bits, sizeof wide);
    return of->size == 4 ? single : wide;
}

/* These give the fault, or NULL. */

static const char *read_numbers(unzFile file, const array *of, float *values) {
    const int64_t count = rt_shape_count(&of->shape);
    const int64_t rows = of->shape.extent[0];
    unsigned char bytes[CHUNK * sizeof(double)];
    for (int64_t i = 0; i < count; i++) {
        if (i % CHUNK == 0 &&
            !read_bytes(file, bytes, (size_t)(count - i < CHUNK ? count - i : CHUNK) * of->size)) {
            return "is cut short or damaged";
        }
        const double number = number_at(of, bytes + (size_t)(i % CHUNK) * of->size);
        if (fabs(number) > 1e30) {
            return "has a number that is not finite";
        }
        const int64_t place =
            of->is_by_columns && rows > 0 ? i % rows * (count / rows) + i / rows : i;
        values[place] = isnan(number) ? 0 : (float)number;
    }
    /* Closing checks the CRC, once the last byte has been read. */
    return unzReadCurrentFile(file, bytes, 1) != 0 || unzCloseCurrentFile(file) != UNZ_OK
               ? "is damaged"
               : NULL;
}

static const char *read_member(unzFile file, rt_shape shape, float *values) {
    array found;
    if (unzOpenCurrentFile(file) != UNZ_OK || !read_header(file, &found)) {
        return "is damaged, or is not of plain numbers";
    }
    return rt_shape_equal(&found.shape, &shape) ? read_numbers(file, &found, values)
                                                : "does not have the sequence's length";
}

rt_status npz_read(const char *path, const char *name, rt_shape shape, float *values, bool *found,
                   rt_error *error) {
    errno = 0;
    unzFile file = unzOpen64(path);
    if (file == NULL) {
        return errno == ENOMEM
                   ? RT_FAIL_MEMORY(error)
                   : RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot be read as an .npz file", path);
    }
    char member[128];
    snprintf(member, sizeof member, "%s.npy", name);
    const int result = unzLocateFile(file, member, 1);
    *found = result == UNZ_OK;
    const char *fault = *found ? read_member(file, shape, values)
                        : result == UNZ_END_OF_LIST_OF_FILE
                            ? NULL
                            : "cannot be looked for, since the file is damaged";
    const bool is_short_of_memory = fault != NULL && errno == ENOMEM;
    unzClose(file);
    if (is_short_of_memory) {
        return RT_FAIL_MEMORY(error);
    }
    return fault == NULL ? RT_OK : RT_FAIL(error, RT_ERROR_INPUT, "%s: '%s' %s", path, name, fault);
}
