/* A profile for a person to read. */
#include "profile/summary.h"

#include "rt/rt.h"

#include <inttypes.h>

enum { NAME_WIDTH = 38, MOST_SHAPES = 8, CELL = 32 };

/* A shape with less of the wall time is not listed. */
static const double least_share = 0.005;

static const char *amount_text(double amount, char text[CELL]) {
    static const char *const units[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t unit = 0;
    for (; amount >= 999.5 && unit + 1 < COUNT_OF(units); unit++) {
        amount /= 1000;
    }
    snprintf(text, CELL, "%.3g%s", amount, units[unit]);
    return amount > 0 ? text : "-";
}

static void write_time(const summary *totals, int32_t indent, const char *name, double seconds,
                       FILE *stream) {
    fprintf(stream, "%*s%-*.*s %9.3f %5.1f%%", indent, "", NAME_WIDTH - indent, NAME_WIDTH - indent,
            name, seconds, 100 * seconds / totals->wall_seconds);
}

static void write_line(const summary *totals, int32_t indent, const char *name, const figures *row,
                       FILE *stream) {
    const double bytes =
        row->bytes[HOME_ACTIVATIONS] + row->bytes[HOME_WEIGHTS] + row->bytes[HOME_CACHE];
    char cells[3][CELL];
    write_time(totals, indent, name, row->seconds, stream);
    fprintf(stream, " %6s %6s %6s", amount_text(row->calls, cells[0]),
            amount_text(row->flops, cells[1]), amount_text(bytes, cells[2]));
    if (row->ceiling_seconds > 0 && row->seconds > 0) {
        fprintf(stream, " %6.0f%%", 100 * row->ceiling_seconds / row->seconds);
    } else {
        fprintf(stream, " %7s", "-");
    }
    if (totals->has_ceilings) {
        fprintf(stream, " %9.3f\n", row->lost_seconds);
    } else {
        fprintf(stream, " %9s\n", "-");
    }
}

/* Writes the main ones of the shapes from `first` on, and returns the line after them all. */
static const summary_line *write_shapes(const summary *totals, const summary_line *first,
                                        FILE *stream) {
    const summary_line *line = first;
    figures rest = {0};
    size_t others = 0;
    char name[sizeof first->label->shape + CELL];
    for (; line < totals->lines.items + totals->lines.count && line->depth == OF_SHAPE; line++) {
        if (line >= first + MOST_SHAPES || line->sum.seconds < least_share * totals->wall_seconds) {
            figures_add(&rest, &line->sum);
            others++;
            continue;
        }
        snprintf(name, sizeof name, "%s", line->label->shape);
        if (category_multiplies(line->category)) {
            text_append(name, sizeof name, " in %s", rt_precision_name(line->label->precision));
        }
        write_line(totals, 4, name, &line->sum, stream);
    }
    if (others > 0 && first + others < line) {
        snprintf(name, sizeof name, "%zu more", others);
        write_line(totals, 4, name, &rest, stream);
    }
    return line;
}

static void write_heading(const recorder *profile, FILE *stream) {
    char title[512] = "";
    text_append(title, sizeof title, "Profile of %s",
                profile->task != NULL ? profile->task : "no task");
    if (profile->backend != NULL) {
        text_append(title, sizeof title, " on %s: %s (%s)", profile->backend_name,
                    profile->info.name, profile->info.detail);
    }
    fprintf(stream, "%s\n\n%*s %9s %6s %6s %6s %6s %7s %9s\n", title, NAME_WIDTH, "", "seconds",
            "share", "calls", "FLOPs", "bytes", "ceiling", "lost");
}

static void write_ceilings(const summary *totals, FILE *stream) {
    const recorder *profile = totals->profile;
    char text[CELL];
    if (!totals->has_ceilings) {
        fputs("No ceilings were measured.\n", stream);
        return;
    }
    fputs("Ceilings:", stream);
    for (int32_t each = 0; each < PRECISIONS; each++) {
        if (profile->flops_per_second[each] > 0) {
            fprintf(stream, " %s FLOP/s in %s,", amount_text(profile->flops_per_second[each], text),
                    rt_precision_name((rt_precision)each));
        }
    }
    fprintf(stream, " %s bytes/s.\nMeasuring them took %.3f s more, after the wall time.\n",
            amount_text(profile->bytes_per_second, text), profile->ceiling_seconds);
}

static void write_notes(const summary *totals, FILE *stream) {
    const recorder *profile = totals->profile;
    char text[CELL];
    if (totals->total.hidden_seconds > 0) {
        fprintf(stream,
                "The host waited %.3f s for the device, and did %.3f s of work beside it that the "
                "rows leave out.\n",
                totals->waited_seconds, totals->total.hidden_seconds);
    }
    if (profile->task_flops > 0) {
        fprintf(stream, "By the task's own count, it needs %s FLOPs.\n",
                amount_text(profile->task_flops, text));
    }
    write_ceilings(totals, stream);
    if (profile->timing != TIMED_BY_BACKEND) {
        fprintf(stream, "The backend gives no times, so the host's clock timed %s.\n",
                profile->timing == TIMED_ONE_BY_ONE ? "its steps one by one" : "whole graphs");
    }
    if (profile->dropped_events > 0) {
        fprintf(stream,
                "The trace is cut after %.3f s, at %zu events; %" PRIu64 " more are left out.\n",
                profile->cut_at - profile->began, profile->trace.count, profile->dropped_events);
    }
    if (profile->has_failed_task) {
        fputs("The task did not finish.\n", stream);
    }
}

void write_table(const summary *totals, FILE *stream) {
    static const char *const names[CATEGORIES] = {[OP_PRODUCT] = "matrix products",
                                                  [OP_ATTENTION] = "attention",
                                                  [OP_ELEMENTWISE] = "element-wise",
                                                  [OP_COPY] = "copies",
                                                  [CATEGORY_HOST] = "host"};
    write_heading(totals->profile, stream);
    for (const summary_line *line = totals->lines.items;
         line < totals->lines.items + totals->lines.count;
         line = write_shapes(totals, line + 1, stream)) {
        write_line(totals, 2 * (int32_t)line->depth,
                   line->depth == OF_OP ? line->label->op : names[line->category], &line->sum,
                   stream);
    }
    write_line(totals, 0, "sum", &totals->total, stream);
    write_time(totals, 0, "unexplained", totals->wall_seconds - totals->total.seconds, stream);
    fputs("\n", stream);
    write_time(totals, 0, "wall time", totals->wall_seconds, stream);
    fputs("\n\n", stream);
    write_notes(totals, stream);
}
