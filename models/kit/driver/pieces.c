#include "driver/pieces.h"

#include "driver/identity.h"
#include "driver/paths.h"
#include "driver/spool.h"
#include "rt/guard.h"

#include <inttypes.h>
#include <unistd.h>

static bool is_companion(const char *path) {
    static const char *const endings[] = {RECEIPT_SUFFIX, ".ids.txt", ".rt-part"};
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
                   "%s: it has no " RECEIPT_SUFFIX " file beside it, so it is no shard's output",
                   path);
}

static rt_status guard_companions(const char *path, const file_facts *file, rt_error *error) {
    char *names[] = {receipt_name(path), file_has_ids(file) ? path_of_ids(path) : NULL};
    rt_status status = names[0] != NULL && (names[1] != NULL || !file_has_ids(file))
                           ? RT_OK
                           : RT_FAIL_MEMORY(error);
    for (size_t i = 0; i < 2; i++) {
        status = status == RT_OK ? rt_guard_input(names[i], error) : status;
        free(names[i]);
    }
    return status;
}

rt_status pieces_read(pieces *all, const char *const *paths, size_t count, const char *family,
                      rt_error *error) {
    all->paths = calloc(count + 1, sizeof *all->paths);
    all->receipts = calloc(count + 1, sizeof *all->receipts);
    if (all->paths == NULL || all->receipts == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (size_t i = 0; i < count; i++) {
        receipt *next = &all->receipts[all->count];
        bool exists = false;
        const rt_status status = receipt_read(paths[i], next, &exists, error);
        if (status != RT_OK) {
            account_free(&next->of);
            return status;
        }
        if (!exists) {
            RT_TRY(is_companion(paths[i]) ? RT_OK : fail_unmarked(paths[i], error));
            continue;
        }
        if (all->count == 0 &&
            strcmp(json_string_value(json_object_get(next->of.job, "family")), family) != 0) {
            account_free(&next->of);
            return RT_OK;
        }
        all->paths[all->count++] = paths[i];
        RT_TRY(guard_companions(paths[i], &next->file, error));
    }
    return all->count > 0 ? RT_OK
                          : RT_FAIL(error, RT_ERROR_INPUT,
                                    "none of these is a shard's output; have the shards finished?");
}

static rt_status check_job(const pieces *all, size_t index, rt_error *error) {
    const receipt *first = all->receipts;
    const receipt *own = &all->receipts[index];
    char text[DIFFERENCE_TEXT];
    const char *difference = identity_difference(first->of.job, own->of.job, text);
    if (difference != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: it is of another job than %s: %s",
                       all->paths[index], all->paths[0], difference);
    }
    /* What an older first piece did not record, the later ones must still agree on. */
    if (json_object_update_missing(first->of.job, own->of.job) != 0) {
        return RT_FAIL_MEMORY(error);
    }
    if (strcmp(own->file.format, first->file.format) != 0 ||
        strcmp(own->file.part, first->file.part) != 0) {
        const bool by_part = strcmp(own->file.format, first->file.format) == 0;
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: its %s is '%s', and that of %s '%s'",
                       all->paths[index], by_part ? "part" : "format",
                       by_part ? own->file.part : own->file.format, all->paths[0],
                       by_part ? first->file.part : first->file.format);
    }
    return own->of.part.count == first->of.part.count
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it is one of %" PRIu64 " shards, and %s one of %" PRIu64,
                         all->paths[index], own->of.part.count, all->paths[0],
                         first->of.part.count);
}

/* Any piece of today's knows which records the older ones have wrong. */
static rt_status check_older(const pieces *all, rt_error *error) {
    const json_t *knowing = all->receipts->of.job;
    for (size_t i = 1; i < all->count; i++) {
        knowing = identity_knows_misreading(knowing) ? knowing : all->receipts[i].of.job;
    }
    for (size_t i = 0; i < all->count; i++) {
        char text[DIFFERENCE_TEXT];
        const char *fault = identity_misreading(knowing, &all->receipts[i].of, text);
        if (fault != NULL) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s", all->paths[i], fault);
        }
        RT_TRY(identity_vouch(knowing, &all->receipts[i].of, error));
    }
    return RT_OK;
}

typedef struct piece {
    const char *path;
    receipt found;
} piece;

static int by_index(const void *a, const void *b) {
    const uint64_t x = ((const piece *)a)->found.of.part.index;
    const uint64_t y = ((const piece *)b)->found.of.part.index;
    return (x > y) - (x < y);
}

static rt_status sort_pieces(pieces *all, rt_error *error) {
    piece *sorted = calloc(all->count + 1, sizeof *sorted);
    if (sorted == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (size_t i = 0; i < all->count; i++) {
        sorted[i] = (piece){all->paths[i], all->receipts[i]};
    }
    qsort(sorted, all->count, sizeof *sorted, by_index);
    for (size_t i = 0; i < all->count; i++) {
        all->paths[i] = sorted[i].path;
        all->receipts[i] = sorted[i].found;
    }
    free(sorted);
    return RT_OK;
}

/* It names the gaps as sbatch --array takes them. */
static rt_status fail_missing(const pieces *all, uint64_t first, uint64_t count, rt_error *error) {
    enum { LONGEST_LIST = 400 };
    buffer list = {0};
    uint64_t next = first;
    for (size_t i = 0; i <= all->count && list.size < LONGEST_LIST; i++) {
        const uint64_t present = i < all->count ? all->receipts[i].of.part.index : first + count;
        if (present > next) {
            buffer_print(&list, "%s%" PRIu64, list.size > 0 ? "," : "", next);
        }
        if (present > next + 1) {
            buffer_print(&list, "-%" PRIu64, present - 1);
        }
        next = present + 1;
    }
    const bool is_one = count - all->count == 1;
    rt_error_set(error, RT_ERROR_INPUT, "shard%s %s%s of %" PRIu64 " %s missing", is_one ? "" : "s",
                 list.size > 0 ? list.data : "", list.size >= LONGEST_LIST ? ",..." : "",
                 all->receipts->of.part.count, is_one ? "is" : "are");
    buffer_free(&list);
    return RT_ERROR_INPUT;
}

static rt_status check_content(const pieces *all, size_t index, rt_error *error) {
    const receipt *own = &all->receipts[index];
    const receipt *before = index > 0 ? own - 1 : own;
    const shard *part = &own->of.part;
    if ((index > 0 && part->first != before->of.part.end) || part->total != before->of.part.total ||
        (part->index == 0 && part->first > 0) || own->of.done != part->end - part->first ||
        (part->index + 1 == part->count && part->end < part->total) ||
        (own->file.is_assembled && own->file.header_bytes != before->file.header_bytes) ||
        own->file.is_assembled != before->file.is_assembled) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: its records do not follow on from the shard before; were they made by "
                       "different versions of rt?",
                       all->paths[index]);
    }
    bool fits;
    RT_TRY(receipt_fits(all->paths[index], &own->file, true, &fits, error));
    bool fits_ids = true;
    RT_TRY(fits ? receipt_fits_ids(all->paths[index], &own->file, &fits_ids, error) : RT_OK);
    return fits && fits_ids
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: %s is missing, or has changed since its shard wrote it; remove it "
                         "and run the shard again",
                         all->paths[index], fits ? "its id list" : "it");
}

rt_status pieces_check(pieces *all, uint64_t lanes, rt_error *error) {
    RT_TRY(check_older(all, error));
    for (size_t i = 1; i < all->count; i++) {
        RT_TRY(check_job(all, i, error));
    }
    RT_TRY(sort_pieces(all, error));
    const shard *first = &all->receipts->of.part;
    for (size_t i = 1; i < all->count; i++) {
        const uint64_t index = all->receipts[i].of.part.index;
        if (index == all->receipts[i - 1].of.part.index) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "shard %" PRIu64 "/%" PRIu64 " is given twice, as %s and %s", index,
                           first->count, all->paths[i - 1], all->paths[i]);
        }
    }
    const uint64_t count = lanes > 0 ? lanes : first->count;
    const uint64_t start = first->index / count * count;
    if (all->count != count || all->receipts[all->count - 1].of.part.index != start + count - 1) {
        return fail_missing(all, start, count, error);
    }
    for (size_t i = 0; i < all->count; i++) {
        RT_TRY(check_content(all, i, error));
    }
    return RT_OK;
}

rt_status pieces_sum(const pieces *all, account *sum, rt_error *error) {
    *sum = all->receipts->of;
    json_incref(sum->job);
    json_incref(sum->paths);
    sum->writers = sum->missing = NULL;
    sum->runs = json_array();
    sum->part.index /= all->count;
    sum->part.count /= all->count;
    sum->part.end = all->receipts[all->count - 1].of.part.end;
    sum->done = sum->failed = sum->gaps = 0;
    bool is_fine = sum->runs != NULL;
    for (const receipt *each = all->receipts; each < all->receipts + all->count; each++) {
        sum->done += each->of.done;
        sum->failed += each->of.failed;
        sum->gaps += each->of.gaps;
        for (size_t i = 0; i < json_array_size(each->of.runs); i++) {
            is_fine = is_fine && account_add_run(sum->runs, json_array_get(each->of.runs, i));
        }
    }
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}

void pieces_free(pieces *all) {
    for (size_t i = 0; i < all->count; i++) {
        account_free(&all->receipts[i].of);
    }
    free(all->paths);
    free(all->receipts);
}
