#include "driver/merge.h"

#include "driver/lanes.h"
#include "driver/named_files.h"
#include "driver/outputs.h"
#include "driver/paths.h"
#include "driver/pieces.h"
#include "driver/publish.h"
#include "results/writers.h"
#include "rt/guard.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

typedef struct merger {
    pieces all;
    const merge_format *format; /* or NULL */
    result_joiner *join;        /* NULL for text, and for a folder */
    const rt_observer *observer;
    spool *output;
    uint64_t bytes;
} merger;

static rt_status report_progress(const merger *state, rt_error *error) {
    const rt_observer *observer = state->observer;
    return observer->progress == NULL ||
                   observer->progress(observer->context, state->bytes / 1000000, 0, "MB")
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
}

static rt_status copy_open_text(merger *state, gzFile from, const char *path, uint64_t skipped,
                                rt_error *error) {
    char text[1 << 16];
    for (int size; (size = gzread(from, text, sizeof text)) > 0;) {
        const size_t dropped = skipped < (size_t)size ? skipped : (size_t)size;
        skipped -= dropped;
        state->bytes += (uint64_t)size;
        RT_TRY(report_progress(state, error));
        RT_TRY(spool_write(state->output, text + dropped, (size_t)size - dropped, error));
    }
    int code;
    gzerror(from, &code);
    return code == Z_OK          ? RT_OK
           : code == Z_MEM_ERROR ? RT_FAIL_MEMORY(error)
           : code == Z_ERRNO     ? fail_path(path, "read", error)
                                 : RT_FAIL(error, RT_ERROR_INPUT, "%s: it is damaged", path);
}

/* The text is compressed anew, so that the file is the one that a single run writes. */
static rt_status join_text(merger *state, rt_error *error) {
    for (size_t i = 0; i < state->all.count; i++) {
        const char *path = state->all.paths[i];
        gzFile from = gzopen(path, "rbe");
        if (from == NULL) {
            return fail_path(path, "open", error);
        }
        gzbuffer(from, 1 << 17);
        const rt_status status = copy_open_text(
            state, from, path, i > 0 ? state->all.receipts[i].file.header_bytes : 0, error);
        gzclose(from);
        RT_TRY(status);
    }
    return RT_OK;
}

static rt_status combine(const merger *state, rt_error *error) {
    buffer whole = {0};
    rt_status status = state->format->combine(state->all.paths, state->all.count, &whole, error);
    if (status == RT_OK) {
        status = whole.failed ? RT_FAIL_MEMORY(error)
                              : spool_write(state->output, whole.data, whole.size, error);
    }
    buffer_free(&whole);
    return status;
}

/* The spool is empty, and only keeps other runs away. */
static rt_status assemble(void *context, FILE *written, const char *path, rt_error *error) {
    (void)written;
    const merger *state = context;
    const pieces *all = &state->all;
    const file_facts *file = &all->receipts->file;
    return state->join != NULL ? state->join(all->paths, all->count, path, state->observer, error)
                               : named_files_join(all->paths, all->count, file->table,
                                                  file->header_bytes, path, error);
}

static rt_status check_name(const pieces *all, const char *path, rt_error *error) {
    const rt_status status =
        endings_check(path, &all->receipts->file, endings_agree(path, all->paths[0]), error);
    return status == RT_OK
               ? RT_OK
               : RT_FAIL(error, status, "%s; merge keeps the pieces' format", error->message);
}

static rt_status check_place(const pieces *all, const char *path, bool checks_job,
                             rt_error *error) {
    const file_facts *file = &all->receipts->file;
    struct stat output;
    const bool exists = path != NULL && stat(path, &output) == 0;
    const bool needs_folder = path_is_folder(all->paths[0]);
    if (file->is_assembled &&
        (path == NULL ||
         (exists && !(needs_folder ? S_ISDIR(output.st_mode) : S_ISREG(output.st_mode))))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "these pieces need -o with a %s",
                       needs_folder ? "folder" : "regular file");
    }
    for (size_t i = 0; exists && i < all->count; i++) {
        struct stat piece;
        if (stat(all->paths[i], &piece) == 0 && piece.st_dev == output.st_dev &&
            piece.st_ino == output.st_ino) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: the output would replace a piece", path);
        }
    }
    receipt found = {.of.job = NULL};
    bool has_receipt = false;
    const rt_status status =
        exists && checks_job ? receipt_read(path, &found, &has_receipt, error) : RT_OK;
    const bool is_piece = status == RT_OK && has_receipt && found.of.part.count > 1 &&
                          json_equal(found.of.job, all->receipts->of.job);
    account_free(&found.of);
    return is_piece ? RT_FAIL(error, RT_ERROR_INPUT, "%s: the output would replace a piece", path)
           : status == RT_ERROR_INPUT ? RT_OK
                                      : status;
}

static rt_status find_format(merger *state, const merge_format *formats, rt_error *error) {
    const file_facts *file = &state->all.receipts->file;
    for (; formats != NULL && formats->name != NULL; formats++) {
        state->format = strcmp(formats->name, file->format) == 0 ? formats : state->format;
    }
    const result_format *format = results_format_named(file->format);
    state->join = format != NULL ? format->join : NULL;
    const bool assembles = state->join != NULL || path_is_folder(state->all.paths[0]);
    return assembles == file->is_assembled
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: this rt cannot merge the format %s",
                         state->all.paths[0], file->format);
}

static rt_status write_whole(merger *state, const char *path, account *sum, rt_error *error) {
    file_facts file = state->all.receipts->file;
    const spool_assembly assembly = {file.is_assembled ? assemble : NULL, state, ""};
    spool_mark end = {.bytes = 0};
    RT_TRY(pieces_sum(&state->all, sum, error));
    RT_TRY(spool_claim(path, state->observer, assembly, file.level, &state->output, error));
    const bool is_file = spool_path(state->output) != NULL;
    RT_TRY(is_file ? earlier_make_way(path, assembly, state->observer, error) : RT_OK);
    spool_keep(state->output, false);
    RT_TRY(spool_rewind(state->output, &end, error));
    if (!file.is_assembled) {
        RT_TRY(state->format != NULL ? combine(state, error) : join_text(state, error));
    }
    RT_TRY(spool_seal(state->output, error));
    RT_TRY(spool_save(state->output, &end, error));
    if (!is_file) {
        return RT_OK;
    }
    file.is_compressed = !file.is_assembled && spool_compresses(path);
    file.size = end.bytes;
    file.checksum = end.checksum;
    return publish_output(state->output, path, sum, file, error);
}

static rt_status merge_pieces(merger *state, const merge_format *formats, const char *path,
                              uint64_t lanes, rt_error *error) {
    path = path != NULL && strcmp(path, "-") == 0 ? NULL : path;
    RT_TRY(pieces_check(&state->all, lanes, error));
    RT_TRY(rt_guard_output(path, error));
    RT_TRY(find_format(state, formats, error));
    RT_TRY(lanes == 0 ? check_name(&state->all, path, error) : RT_OK);
    RT_TRY(check_place(&state->all, path, lanes == 0, error));
    account sum = {.job = NULL};
    rt_status status = write_whole(state, path, &sum, error);
    for (size_t i = 0; status == RT_OK && lanes == 0 && i < state->all.count; i++) {
        if (account_check_whole(&state->all.receipts[i].of, state->all.paths[i], "", error) !=
            RT_OK) {
            rt_say(state->observer, RT_WARNING, "%s", error->message);
        }
    }
    if (status == RT_OK) {
        status = account_check_whole(
            &sum, path,
            lanes == 0 ? "; give those shards --resume with more memory, and merge again" : "",
            error);
    }
    if (status == RT_OK && lanes == 0) {
        rt_say(state->observer, RT_NOTE, "merged %" PRIu64 " %s from %zu shard%s",
               account_written(&sum), sum.unit, state->all.count, state->all.count > 1 ? "s" : "");
    }
    account_free(&sum);
    return status;
}

static rt_status merge_file(const merge_format *formats, const rt_merge_request *request,
                            bool *is_own, rt_error *error) {
    merger state = {.observer = request->observer};
    rt_status status =
        pieces_read(&state.all, request->pieces, request->piece_count, request->family, error);
    *is_own = status != RT_OK || state.all.count > 0;
    if (status == RT_OK && *is_own) {
        status = merge_pieces(&state, formats, request->output,
                              request->lanes != NULL ? request->piece_count : 0, error);
    }
    spool_close(state.output);
    pieces_free(&state.all);
    return status;
}

/* `request` has the output of the job's file number `file`. */
static rt_status merge_lane_file(const merge_format *formats, rt_merge_request request, size_t file,
                                 bool *is_own, rt_error *error) {
    const int32_t count = request.lanes->count;
    char **paths = calloc((size_t)count, sizeof *paths);
    bool has_paths = paths != NULL;
    for (int32_t i = 0; has_paths && i < count; i++) {
        has_paths = (paths[i] = lanes_piece(request.lanes, i, file, request.output)) != NULL;
    }
    request.pieces = (const char *const *)paths;
    request.piece_count = (size_t)count;
    const rt_status status =
        has_paths ? merge_file(formats, &request, is_own, error) : RT_FAIL_MEMORY(error);
    for (int32_t i = 0; paths != NULL && i < count; i++) {
        free(paths[i]);
    }
    free(paths);
    return status;
}

rt_status merge_with(const merge_format *formats, const rt_merge_request *request, bool *is_own,
                     rt_error *error) {
    if (request->lanes == NULL) {
        return merge_file(formats, request, is_own, error);
    }
    buffer plan = {0};
    rt_merge_request own = *request;
    rt_status status = lanes_read_plan(request->lanes, &plan, error);
    *is_own = true;
    for (size_t at = 0, file = 0; status == RT_OK && *is_own && at < plan.size; file++) {
        own.output = plan.data + at;
        at += strlen(own.output) + 1;
        status = merge_lane_file(formats, own, file, is_own, error);
        status = file > 0 || at < plan.size ? outputs_fail_closed(status, error) : status;
    }
    buffer_free(&plan);
    /* From here on, the pieces may go in any order. */
    RT_TRY(status == RT_OK && *is_own ? lanes_write_plan(request->lanes, NULL, 0, error) : RT_OK);
    return status;
}

rt_status merge_plain(const rt_merge_request *request, bool *is_own, rt_error *error) {
    return merge_with(NULL, request, is_own, error);
}
