#include "driver/merge.h"

#include "driver/identity.h"
#include "driver/named_files.h"
#include "driver/outputs.h"
#include "driver/paths.h"
#include "driver/provenance.h"
#include "driver/publish.h"
#include "driver/shard.h"
#include "driver/spool.h"
#include "results/writers.h"
#include "rt/guard.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* Start it as zeros, and free it whatever happens. */
typedef struct shard_set {
    size_t count;
    const char **paths; /* in order, once checked */
    provenance *provenances;
} shard_set;

static bool is_companion(const char *path) {
    static const char *const endings[] = {PROVENANCE_SUFFIX, ".ids.txt", ".rt-part"};
    const char *name = strrchr(path, '/') != NULL ? strrchr(path, '/') : path;
    bool is = strstr(name, ".rt-spool") != NULL;
    for (size_t i = 0; i < sizeof endings / sizeof endings[0]; i++) {
        is = is || spool_has_suffix(path, endings[i]);
    }
    return is;
}

static rt_status fail_unmarked(const char *path, rt_error *error) {
    if (access(path, F_OK) != 0) {
        const rt_status status = fail_path(path, "open", error);
        return RT_FAIL(error, status, "%s; has its shard finished?", error->message);
    }
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "%s: it has no " PROVENANCE_SUFFIX " file beside it, so it is no shard's output",
                   path);
}

static rt_status guard_companions(const char *path, const file_facts *file, rt_error *error) {
    char *names[] = {provenance_name(path), file_has_ids(file) ? path_of_ids(path) : NULL};
    rt_status status = names[0] != NULL && (names[1] != NULL || !file_has_ids(file))
                           ? RT_OK
                           : RT_FAIL_MEMORY(error);
    for (size_t i = 0; i < 2; i++) {
        status = status == RT_OK ? rt_guard_input(names[i], error) : status;
        free(names[i]);
    }
    return status;
}

/* Skips the side files that a pattern such as part* also finds. If the first piece is of another
 * family, it reads no more and leaves none. */
static rt_status read_shards(shard_set *shards, const char *const *paths, size_t count,
                             const char *family, rt_error *error) {
    shards->paths = calloc(count + 1, sizeof *shards->paths);
    shards->provenances = calloc(count + 1, sizeof *shards->provenances);
    if (shards->paths == NULL || shards->provenances == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (size_t i = 0; i < count; i++) {
        provenance *next = &shards->provenances[shards->count];
        bool exists = false;
        const rt_status status = provenance_read(paths[i], next, &exists, error);
        if (status != RT_OK) {
            job_info_free(&next->info);
            return status;
        }
        if (!exists) {
            RT_TRY(is_companion(paths[i]) ? RT_OK : fail_unmarked(paths[i], error));
            continue;
        }
        if (shards->count == 0 &&
            strcmp(json_string_value(json_object_get(next->info.job, "family")), family) != 0) {
            job_info_free(&next->info);
            return RT_OK;
        }
        /* Text that was assembled only to compress it is joined as any other text is. */
        const result_format *format = results_format_named(next->file.format);
        next->file.is_assembled &= format == NULL || format->gzip == NULL;
        shards->paths[shards->count++] = paths[i];
        RT_TRY(guard_companions(paths[i], &next->file, error));
    }
    return shards->count > 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "none of these is a shard's output; have the shards finished?");
}

static rt_status check_job(const shard_set *shards, size_t index, rt_error *error) {
    const provenance *first = shards->provenances;
    const provenance *next = &shards->provenances[index];
    char text[DIFFERENCE_TEXT];
    const char *difference = identity_difference(first->info.job, next->info.job, text);
    if (difference != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: it is of another job than %s: %s",
                       shards->paths[index], shards->paths[0], difference);
    }
    /* What an older first piece did not record, the later ones must still agree on. */
    if (json_object_update_missing(first->info.job, next->info.job) != 0) {
        return RT_FAIL_MEMORY(error);
    }
    if (strcmp(next->file.format, first->file.format) != 0 ||
        strcmp(next->file.part, first->file.part) != 0) {
        const bool by_part = strcmp(next->file.format, first->file.format) == 0;
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: its %s is '%s', and that of %s '%s'",
                       shards->paths[index], by_part ? "part" : "format",
                       by_part ? next->file.part : next->file.format, shards->paths[0],
                       by_part ? first->file.part : first->file.format);
    }
    return next->info.part.count == first->info.part.count
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it is one of %" PRIu64 " shards, and %s one of %" PRIu64,
                         shards->paths[index], next->info.part.count, shards->paths[0],
                         first->info.part.count);
}

/* A piece from this release lists the records that rt 0.1.0 got wrong. Older pieces must have none
 * of them. */
static rt_status check_older(const shard_set *shards, rt_error *error) {
    const json_t *knowing = shards->provenances->info.job;
    for (size_t i = 1; i < shards->count; i++) {
        knowing = identity_knows_misreading(knowing) ? knowing : shards->provenances[i].info.job;
    }
    for (size_t i = 0; i < shards->count; i++) {
        char text[DIFFERENCE_TEXT];
        const char *fault = identity_misreading(knowing, &shards->provenances[i].info, text);
        if (fault != NULL) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s", shards->paths[i], fault);
        }
        RT_TRY(identity_mark_checked(knowing, &shards->provenances[i].info, error));
    }
    return RT_OK;
}

typedef struct sort_entry {
    const char *path;
    provenance found;
} sort_entry;

static int by_index(const void *a, const void *b) {
    const uint64_t x = ((const sort_entry *)a)->found.info.part.index;
    const uint64_t y = ((const sort_entry *)b)->found.info.part.index;
    return (x > y) - (x < y);
}

static rt_status sort_pieces(shard_set *shards, rt_error *error) {
    sort_entry *sorted = calloc(shards->count + 1, sizeof *sorted);
    if (sorted == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (size_t i = 0; i < shards->count; i++) {
        sorted[i] = (sort_entry){shards->paths[i], shards->provenances[i]};
    }
    qsort(sorted, shards->count, sizeof *sorted, by_index);
    for (size_t i = 0; i < shards->count; i++) {
        shards->paths[i] = sorted[i].path;
        shards->provenances[i] = sorted[i].found;
    }
    free(sorted);
    return RT_OK;
}

/* It names the gaps as sbatch --array takes them. */
static rt_status fail_missing(const shard_set *shards, uint64_t first, uint64_t count,
                              rt_error *error) {
    enum { LONGEST_LIST = 400 };
    buffer list = {0};
    uint64_t next = first;
    for (size_t i = 0; i <= shards->count && list.size < LONGEST_LIST; i++) {
        const uint64_t present =
            i < shards->count ? shards->provenances[i].info.part.index : first + count;
        if (present > next) {
            buffer_print(&list, "%s%" PRIu64, list.size > 0 ? "," : "", next);
        }
        if (present > next + 1) {
            buffer_print(&list, "-%" PRIu64, present - 1);
        }
        next = present + 1;
    }
    const bool is_one = count - shards->count == 1;
    rt_error_set(error, RT_ERROR_INPUT, "shard%s %s%s of %" PRIu64 " %s missing", is_one ? "" : "s",
                 list.size > 0 ? list.data : "", list.size >= LONGEST_LIST ? ",..." : "",
                 shards->provenances->info.part.count, is_one ? "is" : "are");
    buffer_free(&list);
    return RT_ERROR_INPUT;
}

static rt_status check_content(const shard_set *shards, size_t index, rt_error *error) {
    const provenance *next = &shards->provenances[index];
    const provenance *before = index > 0 ? next - 1 : next;
    const shard *part = &next->info.part;
    if ((index > 0 && part->first != before->info.part.end) ||
        part->total != before->info.part.total || (part->index == 0 && part->first > 0) ||
        next->info.done != part->end - part->first ||
        (part->index + 1 == part->count && part->end < part->total) ||
        (next->file.is_assembled && next->file.header_bytes != before->file.header_bytes) ||
        next->file.is_assembled != before->file.is_assembled) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: its records do not follow on from the shard before; were they made by "
                       "different versions of rt?",
                       shards->paths[index]);
    }
    bool fits;
    RT_TRY(provenance_fits(shards->paths[index], &next->file, true, &fits, error));
    bool fits_ids = true;
    RT_TRY(fits ? provenance_fits_ids(shards->paths[index], &next->file, &fits_ids, error) : RT_OK);
    return fits && fits_ids
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: %s is missing, or has changed since its shard wrote it; remove it "
                         "and run the shard again",
                         shards->paths[index], fits ? "its id list" : "it");
}

/* Puts them in order. They must be all the shards, or else `lanes` neighbours that make up one. */
static rt_status check_shards(shard_set *shards, uint64_t lanes, rt_error *error) {
    RT_TRY(check_older(shards, error));
    for (size_t i = 1; i < shards->count; i++) {
        RT_TRY(check_job(shards, i, error));
    }
    RT_TRY(sort_pieces(shards, error));
    const shard *first = &shards->provenances->info.part;
    for (size_t i = 1; i < shards->count; i++) {
        const uint64_t index = shards->provenances[i].info.part.index;
        if (index == shards->provenances[i - 1].info.part.index) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "shard %" PRIu64 "/%" PRIu64 " is given twice, as %s and %s", index,
                           first->count, shards->paths[i - 1], shards->paths[i]);
        }
    }
    const uint64_t count = lanes > 0 ? lanes : first->count;
    const uint64_t start = first->index / count * count;
    if (shards->count != count ||
        shards->provenances[shards->count - 1].info.part.index != start + count - 1) {
        return fail_missing(shards, start, count, error);
    }
    for (size_t i = 0; i < shards->count; i++) {
        RT_TRY(check_content(shards, i, error));
    }
    return RT_OK;
}

/* Free `sum` whatever happens. */
static rt_status sum_shards(const shard_set *shards, job_info *sum, rt_error *error) {
    *sum = shards->provenances->info;
    json_incref(sum->job);
    json_incref(sum->paths);
    sum->writers = sum->missing = NULL;
    sum->runs = json_array();
    sum->part.index /= shards->count;
    sum->part.count /= shards->count;
    sum->part.end = shards->provenances[shards->count - 1].info.part.end;
    sum->done = sum->failed = sum->gaps = 0;
    bool is_fine = sum->runs != NULL;
    for (const provenance *each = shards->provenances; each < shards->provenances + shards->count;
         each++) {
        sum->done += each->info.done;
        sum->failed += each->info.failed;
        sum->gaps += each->info.gaps;
        for (size_t i = 0; i < json_array_size(each->info.runs); i++) {
            is_fine = is_fine && job_info_add_run(sum->runs, json_array_get(each->info.runs, i));
        }
    }
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}

static void free_shards(shard_set *shards) {
    for (size_t i = 0; i < shards->count; i++) {
        job_info_free(&shards->provenances[i].info);
    }
    free(shards->paths);
    free(shards->provenances);
}

typedef struct merger {
    shard_set shards;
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
    for (size_t i = 0; i < state->shards.count; i++) {
        const char *path = state->shards.paths[i];
        gzFile from = gzopen(path, "rbe");
        if (from == NULL) {
            return fail_path(path, "open", error);
        }
        gzbuffer(from, 1 << 17);
        const rt_status status = copy_open_text(
            state, from, path, i > 0 ? state->shards.provenances[i].file.header_bytes : 0, error);
        gzclose(from);
        RT_TRY(status);
    }
    return RT_OK;
}

static rt_status combine(const merger *state, rt_error *error) {
    buffer whole = {0};
    rt_status status =
        state->format->combine(state->shards.paths, state->shards.count, &whole, error);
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
    const shard_set *shards = &state->shards;
    const file_facts *file = &shards->provenances->file;
    return state->join != NULL
               ? state->join(shards->paths, shards->count, path, state->observer, error)
               : named_files_join(shards->paths, shards->count, file->table, file->header_bytes,
                                  path, error);
}

static rt_status check_name(const shard_set *shards, const char *path, rt_error *error) {
    const rt_status status = endings_check(path, &shards->provenances->file,
                                           endings_agree(path, shards->paths[0]), error);
    return status == RT_OK
               ? RT_OK
               : RT_FAIL(error, status, "%s; merge keeps the pieces' format", error->message);
}

static rt_status check_place(const shard_set *shards, const char *path, bool checks_job,
                             rt_error *error) {
    const file_facts *file = &shards->provenances->file;
    struct stat output;
    const bool exists = path != NULL && stat(path, &output) == 0;
    const bool needs_folder = path_is_folder(shards->paths[0]);
    if (file->is_assembled &&
        (path == NULL ||
         (exists && !(needs_folder ? S_ISDIR(output.st_mode) : S_ISREG(output.st_mode))))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "these pieces need -o with a %s",
                       needs_folder ? "folder" : "regular file");
    }
    for (size_t i = 0; exists && i < shards->count; i++) {
        struct stat piece;
        if (stat(shards->paths[i], &piece) == 0 && piece.st_dev == output.st_dev &&
            piece.st_ino == output.st_ino) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: the output would replace a piece", path);
        }
    }
    provenance found = {.info.job = NULL};
    bool has_provenance = false;
    const rt_status status =
        exists && checks_job ? provenance_read(path, &found, &has_provenance, error) : RT_OK;
    const bool is_piece = status == RT_OK && has_provenance && found.info.part.count > 1 &&
                          json_equal(found.info.job, shards->provenances->info.job);
    job_info_free(&found.info);
    return is_piece ? RT_FAIL(error, RT_ERROR_INPUT, "%s: the output would replace a piece", path)
           : status == RT_ERROR_INPUT ? RT_OK
                                      : status;
}

static rt_status find_format(merger *state, const merge_format *formats, rt_error *error) {
    const file_facts *file = &state->shards.provenances->file;
    for (; formats != NULL && formats->name != NULL; formats++) {
        state->format = strcmp(formats->name, file->format) == 0 ? formats : state->format;
    }
    const result_format *format = results_format_named(file->format);
    state->join = format != NULL ? format->join : NULL;
    const bool assembles = state->join != NULL || path_is_folder(state->shards.paths[0]);
    return assembles == file->is_assembled
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: this rt cannot merge the format %s",
                         state->shards.paths[0], file->format);
}

static rt_status write_whole(merger *state, const char *path, job_info *sum, rt_error *error) {
    file_facts file = state->shards.provenances->file;
    const spool_assembly assembly = {
        file.is_assembled ? assemble : results_text_assembler(file.format, path), state, ""};
    spool_mark end = {.bytes = 0};
    RT_TRY(sum_shards(&state->shards, sum, error));
    RT_TRY(spool_claim(path, state->observer, assembly, file.level, &state->output, error));
    const bool is_file = spool_path(state->output) != NULL;
    RT_TRY(is_file ? restart_remove_state(path, assembly, state->observer, error) : RT_OK);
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
    file.is_assembled = assembly.assemble != NULL;
    file.is_compressed = !file.is_assembled && spool_compresses(path);
    file.size = end.bytes;
    file.checksum = end.checksum;
    return publish_output(state->output, path, sum, file, error);
}

static rt_status merge_pieces(merger *state, const merge_format *formats, const char *path,
                              uint64_t lanes, rt_error *error) {
    path = path != NULL && strcmp(path, "-") == 0 ? NULL : path;
    RT_TRY(check_shards(&state->shards, lanes, error));
    RT_TRY(rt_guard_output(path, error));
    RT_TRY(find_format(state, formats, error));
    RT_TRY(lanes == 0 ? check_name(&state->shards, path, error) : RT_OK);
    RT_TRY(check_place(&state->shards, path, lanes == 0, error));
    job_info sum = {.job = NULL};
    rt_status status = write_whole(state, path, &sum, error);
    for (size_t i = 0; status == RT_OK && lanes == 0 && i < state->shards.count; i++) {
        if (job_info_check_whole(&state->shards.provenances[i].info, state->shards.paths[i], "",
                                 error) != RT_OK) {
            rt_say(state->observer, RT_WARNING, "%s", error->message);
        }
    }
    if (status == RT_OK) {
        status = job_info_check_whole(
            &sum, path,
            lanes == 0 ? "; give those shards --resume with more memory, and merge again" : "",
            error);
    }
    if (status == RT_OK && lanes == 0) {
        rt_say(state->observer, RT_NOTE, "merged %" PRIu64 " %s from %zu shard%s",
               job_info_written(&sum), sum.unit, state->shards.count,
               state->shards.count > 1 ? "s" : "");
    }
    job_info_free(&sum);
    return status;
}

static rt_status merge_file(const merge_format *formats, const rt_merge_request *request,
                            bool *is_own, rt_error *error) {
    merger state = {.observer = request->observer};
    rt_status status =
        read_shards(&state.shards, request->pieces, request->piece_count, request->family, error);
    *is_own = status != RT_OK || state.shards.count > 0;
    if (status == RT_OK && *is_own) {
        status = merge_pieces(&state, formats, request->output,
                              request->lanes != NULL ? request->piece_count : 0, error);
    }
    spool_close(state.output);
    free_shards(&state.shards);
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
    rt_merge_request lane_request = *request;
    rt_status status = lanes_read_plan(request->lanes, &plan, error);
    *is_own = true;
    for (size_t at = 0, file = 0; status == RT_OK && *is_own && at < plan.size; file++) {
        lane_request.output = plan.data + at;
        at += strlen(lane_request.output) + 1;
        status = merge_lane_file(formats, lane_request, file, is_own, error);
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
