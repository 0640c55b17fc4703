/* Text as one gzip member. gemmi takes the size of a compressed mmCIF file from its last member,
 * and so cannot read BGZF, whose last is empty. */
#include "driver/paths.h"
#include "results/writers.h"

#include <zlib.h>

static rt_status copy_text(FILE *written, gzFile to, const char *path, rt_error *error) {
    char piece[1 << 16];
    for (size_t size; (size = fread(piece, 1, sizeof piece, written)) > 0;) {
        if (gzwrite(to, piece, (unsigned)size) == 0) {
            return fail_writing(path, error);
        }
    }
    return ferror(written) ? fail_path(path, "read back", error) : RT_OK;
}

rt_status write_gzip(void *context, FILE *written, const char *path, rt_error *error) {
    (void)context;
    char *part = part_name(path);
    if (part == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    gzFile to = gzopen(part, "wbe");
    rt_status status = to != NULL ? copy_text(written, to, path, error) : fail_writing(path, error);
    if (to != NULL && gzclose(to) != Z_OK && status == RT_OK) {
        status = fail_writing(path, error);
    }
    return part_settle(part, path, status, error);
}
