/* Settings in, and faults and the trace out. */
#include "machine.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace harness {

void fault(const char *format, ...) {
    constexpr int FAULT_STATUS = 70;
    fputs("harness: ", stderr);
    if (now.code != nullptr) {
        fprintf(stderr, "%s, block (%u, %u), thread %u: ", now.code->name, now.block.x, now.block.y,
                now.thread.x);
    }
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(FAULT_STATUS);
}

std::string setting(const char *name) {
    const char *value = getenv((std::string("RT_HARNESS_") + name).c_str());
    return value != nullptr ? value : "";
}

int64_t setting(const char *name, int64_t fallback) {
    const std::string text = setting(name);
    return text.empty() ? fallback : std::stoll(text);
}

static FILE *trace_file() {
    static FILE *const file =
        setting("TRACE").empty() ? nullptr : fopen(setting("TRACE").c_str(), "we");
    return file;
}

bool is_tracing() { return trace_file() != nullptr; }

void trace(const std::string &json) {
    if (is_tracing()) {
        fprintf(trace_file(), "%s\n", json.c_str());
    }
}

static bool is_crashed;

void crash() { is_crashed = true; }
bool has_crashed() { return is_crashed; }

bool is_failing(const char *function) {
    static const std::string failing = setting("FAIL");
    static int64_t left = setting("FAIL_AT", 1);
    if (is_tracing()) {
        trace(std::string(R"({"call": ")") + function + "\"}");
    }
    return is_crashed || (failing == function && --left == 0);
}

} // namespace harness
