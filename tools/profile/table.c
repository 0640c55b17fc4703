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

static void write_time(const summary *all, int32_t indent, const char *name, double seconds,
                       FILE *stream) {
    fprintf(stream, "%*s%-*.*s %9.3f %5.1f%%", indent, "", NAME_WIDTH - indent, NAME_WIDTH - indent,
            name, seconds, 100 * seconds / all->wall_seconds);
}

static void write_line(const summary *all, int32_t indent, const char *name, const figures *own,
                       FILE *stream) {
    const double bytes =
        own->bytes[HOME_ACTIVATIONS] + own->bytes[HOME_WEIGHTS] + own->bytes[HOME_CACHE];
    char cells[3][CELL];
    write_time(all, indent, name, own->seconds, stream);
    fprintf(stream, " %6s %6s %6s", amount_text(own->calls, cells[0]),
            amount_text(own->flops, cells[1]), amount_text(bytes, cells[2]));
    if (own->ceiling_seconds > 0 && own->seconds > 0) {
        fprintf(stream, " %6.0f%%", 100 * own->ceiling_seconds / own->seconds);
    } else {
        fprintf(stream, " %7s", "-");
    }
    if (all->has_ceilings) {
        fprintf(stream, " %9.3f\n", own->lost_seconds);
    } else {
        fprintf(stream, " %9s\n", "-");
    }
}

/* Writes the main ones of the shapes from `first` on, and returns the line after them all. */
static const summary_line *write_shapes(const summary *all, const summary_line *first,
                                        FILE *stream) {
    const summary_line *line = first;
    figures rest = {0};
    size_t others = 0;
    char name[sizeof first->label->shape + CELL];
    for (; line < all->lines.items + all->lines.count && line->depth == OF_SHAPE; line++) {
        if (line >= first + MOST_SHAPES || line->sum.seconds < least_share * all->wall_seconds) {
            figures_add(&rest, &line->sum);
            others++;
            continue;
        }
        snprintf(name, sizeof name, "%s", line->label->shape);
        if (category_multiplies(line->category)) {
            text_append(name, sizeof name, " in %s", rt_precision_name(line->label->precision));
        }
        write_line(all, 4, name, &line->sum, stream);
    }
    if (others > 0 && first + others < line) {
        snprintf(name, sizeof name, "%zu more", others);
        write_line(all, 4, name, &rest, stream);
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

static void write_ceilings(const summary *all, FILE *stream) {
    const recorder *profile = all->profile;
    char text[CELL];
    if (!all->has_ceilings) {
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

static void write_notes(const summary *all, FILE *stream) {
    const recorder *profile = all->profile;
    char text[CELL];
    if (all->total.hidden_seconds > 0) {
        fprintf(stream,
                "The host waited %.3f s for the device, and did %.3f s of work beside it that the "
                "rows leave out.\n",
                all->waited_seconds, all->total.hidden_seconds);
    }
    if (profile->task_flops > 0) {
        fprintf(stream, "By the task's own count, it needs %s FLOPs.\n",
                amount_text(profile->task_flops, text));
    }
    write_ceilings(all, stream);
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

void write_table(const summary *all, FILE *stream) {
    static const char *const names[CATEGORIES] = {[OP_PRODUCT] = "matrix products",
                                                  [OP_ATTENTION] = "attention",
                                                  [OP_ELEMENTWISE] = "element-wise",
                                                  [OP_COPY] = "copies",
                                                  [CATEGORY_HOST] = "host"};
    write_heading(all->profile, stream);
    for (const summary_line *line = all->lines.items; line < all->lines.items + all->lines.count;
         line = write_shapes(all, line + 1, stream)) {
        write_line(all, 2 * (int32_t)line->depth,
                   line->depth == OF_OP ? line->label->op : names[line->category], &line->sum,
                   stream);
    }
    write_line(all, 0, "sum", &all->total, stream);
    write_time(all, 0, "unexplained", all->wall_seconds - all->total.seconds, stream);
    fputs("\n", stream);
    write_time(all, 0, "wall time", all->wall_seconds, stream);
    fputs("\n\n", stream);
    write_notes(all, stream);
}
