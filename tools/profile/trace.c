/* A profile in Chrome's trace event format: a track for the host, and one for the device. It is
 * printed event by event, since a tree of them would take a kilobyte each. */
#include "profile/summary.h"

#include "json_text.h"

#include <inttypes.h>
#include <math.h>

enum { FORMAT_VERSION = 1, HOST_TRACK = 1, DEVICE_TRACK = 2 };

/* The format counts microseconds. Perfetto rounds them to nanoseconds and rejects slices that then
 * overlap, so times are multiples of 1/8, which are exact both there and in a double. */
static double microseconds(const recorder *profile, double time) {
    return round((time - profile->began) * 8e6) / 8;
}

static void write_span(const recorder *profile, const profile_span *span, FILE *stream) {
    const row_label *label = &profile->rows.items[span->row].label;
    const bool is_host = span->row < HOST_PARTS;
    const double begin = microseconds(profile, span->begin);
    fprintf(stream,
            ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"ts\":%.3f,\"dur\":%.3f,\"cat\":\"%s\","
            "\"name\":\"%s\"",
            is_host ? HOST_TRACK : DEVICE_TRACK, begin, microseconds(profile, span->end) - begin,
            category_key(label->category), label->op);
    if (!is_host) {
        fprintf(stream, ",\"args\":{\"shape\":\"%s\",\"flops\":%.7g,\"bytes\":%.7g}", label->shape,
                (double)span->flops, (double)span->bytes);
    }
    fputc('}', stream);
}

static void write_name(const char *of, int32_t track, const char *quoted, FILE *stream) {
    fprintf(stream,
            "{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"%s_name\",\"args\":{\"name\":%s}}",
            track, of, quoted);
}

rt_status write_trace(const recorder *profile, FILE *stream, rt_error *error) {
    json_t *name = profile->backend != NULL ? device_json(profile) : json_string("device");
    char *device = json_dumps(name, JSON_ENCODE_ANY);
    json_decref(name);
    if (device == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    fputs("{\"traceEvents\":[\n", stream);
    write_name("process", HOST_TRACK, "\"rt\"", stream);
    fputs(",\n", stream);
    write_name("thread", HOST_TRACK, "\"host\"", stream);
    fputs(",\n", stream);
    write_name("thread", DEVICE_TRACK, device, stream);
    free(device);
    for (size_t i = 0; i < profile->trace.count; i++) {
        write_span(profile, &profile->trace.items[i], stream);
    }
    if (profile->dropped_events > 0) {
        fprintf(stream,
                ",\n{\"ph\":\"i\",\"s\":\"g\",\"pid\":1,\"tid\":%d,\"ts\":%.3f,\"name\":\"the "
                "trace is cut here\"}",
                HOST_TRACK, microseconds(profile, profile->cut_at));
    }
    fprintf(
        stream,
        "\n],\n\"otherData\":{\"format\":\"rt-trace\",\"version\":%d,\"dropped_events\":%" PRIu64
        "}}\n",
        FORMAT_VERSION, profile->dropped_events);
    return RT_OK;
}
