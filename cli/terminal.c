/* Standard output, messages, progress and signals. */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t stop_signal;
static const char *volatile stop_hint;

static struct {
    bool quiet, interactive;
    int exit_status;
    /* Notes wait until the work has begun, so that a refused job prints its error alone. */
    char held[4 * RT_MESSAGE_SIZE];
    bool begun;
    bool line_open; /* a progress line is showing */
    /* A run may count several things in turn, such as each file's megabytes and then reads. */
    char unit[32];
    uint64_t first, latest;
    double started, shown;
} terminal;

void terminal_set_stop_hint(const char *line) { stop_hint = line; }

/* Safe in a signal handler. A pipe that nobody reads must not keep the program alive. */
static void print_stop_hint(void) {
    struct pollfd messages = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (stop_hint != NULL && poll(&messages, 1, 0) == 1) {
        const ssize_t ignored = write(STDERR_FILENO, stop_hint, strlen(stop_hint));
        (void)ignored;
    }
}

/* The task stops at its next step and cleans up. If it is stuck, the alarm ends it anyway. */
static void on_signal(int number) {
    enum { GRACE_SECONDS = 10 };
    if (number == SIGALRM) {
        const int reason = stop_signal != 0 ? stop_signal : SIGALRM;
        print_stop_hint();
        signal(reason, SIG_DFL);
        raise(reason);
    } else if (stop_signal == 0) {
        stop_signal = number;
        alarm(GRACE_SECONDS);
    }
}

void terminal_clear_progress(void) {
    if (terminal.line_open) {
        fputs("\r\033[K", stderr);
        terminal.line_open = false;
    }
}

/* Names come from untrusted files, and must not steer the terminal or forge a line. */
static void format_line(char *line, size_t size, const char *label, const char *text) {
    snprintf(line, size, "rt: %s%s\n", label, text);
    for (char *at = line; at[0] != '\0' && at[1] != '\0'; at++) {
        *at = (char)((unsigned char)*at < ' ' || *at == 0x7F ? '?' : *at);
    }
}

static void print_line(const char *label, const char *text) {
    char line[RT_MESSAGE_SIZE + 32];
    format_line(line, sizeof line, label, text);
    terminal_clear_progress();
    fputs(line, stderr);
}

static void begin(void) {
    if (!terminal.begun) {
        fputs(terminal.held, stderr);
        terminal.begun = true;
    }
}

static void show_message(void *context, rt_level level, const char *text) {
    (void)context;
    if (level == RT_NOTE && terminal.quiet) {
        return;
    }
    const char *label = level == RT_WARNING ? "warning: " : "";
    const size_t used = strlen(terminal.held);
    if (terminal.begun || used + strlen(text) + 32 > sizeof terminal.held) {
        print_line(label, text);
    } else {
        format_line(terminal.held + used, sizeof terminal.held - used, label, text);
    }
}

/* Until the work begins there is nothing to clean up, and a signal may end the program at once. */
void terminal_catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGALRM};
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        struct sigaction action;
        sigaction(numbers[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) {
            action = (struct sigaction){.sa_handler = on_signal};
            sigaction(numbers[i], &action, NULL);
        }
    }
}

bool terminal_is_stopped(void) { return stop_signal != 0; }

enum { CLOCK_TEXT = 48 };

/* Such as 1:02:03. */
static const char *clock_text(double seconds, char text[CLOCK_TEXT]) {
    const long whole = (long)seconds;
    snprintf(text, CLOCK_TEXT, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
    return text;
}

static bool show_progress(void *context, uint64_t done, uint64_t total, const char *unit) {
    (void)context;
    if (!terminal.begun) {
        terminal_catch_signals();
    }
    begin();
    const double time = rt_clock_seconds();
    if (done < terminal.latest || strncmp(unit, terminal.unit, sizeof terminal.unit - 1) != 0) {
        snprintf(terminal.unit, sizeof terminal.unit, "%s", unit);
        terminal.first = done;
        terminal.started = terminal.shown = time;
    }
    terminal.latest = done;
    if (terminal.quiet || time - terminal.shown < (terminal.interactive ? 0.25 : 60)) {
        return stop_signal == 0;
    }
    terminal.shown = time;
    const double rate = (double)(done - terminal.first) / (time - terminal.started);
    terminal_clear_progress();
    fprintf(stderr, "rt: %" PRIu64, done);
    if (total > 0) {
        fprintf(stderr, " of %" PRIu64, total);
    }
    fprintf(stderr, " %s", unit);
    if (rate > 0) {
        fprintf(stderr, ", %.*f a second", rate < 100 ? 1 : 0, rate);
    }
    const double seconds_left = rate > 0 && total > done ? (double)(total - done) / rate : 0;
    if (seconds_left > 0 && seconds_left < 1e9) {
        char clock[CLOCK_TEXT];
        fprintf(stderr, ", %s left", clock_text(seconds_left, clock));
    }
    terminal.line_open = terminal.interactive;
    fputs(terminal.interactive ? "" : "\n", stderr);
    return stop_signal == 0;
}

void terminal_summarise(const rt_work *work, double seconds) {
    char time[CLOCK_TEXT];
    if (seconds < 60) {
        snprintf(time, sizeof time, "%.1f s", seconds);
    } else {
        clock_text(seconds, time);
    }
    char line[256];
    if (work->unit != NULL && work->records > 0) {
        const char *last = strrchr(work->unit, 's');
        const bool is_singular = work->records == 1 && last != NULL && last[1] == '\0';
        snprintf(line, sizeof line, "done: %" PRIu64 " %.*s in %s", work->records,
                 (int)strlen(work->unit) - is_singular, work->unit, time);
    } else {
        snprintf(line, sizeof line, "done in %s", time);
    }
    show_message(NULL, RT_NOTE, line);
}

static rt_status fail_output(rt_error *error) {
    const rt_status status = errno == EPIPE ? RT_ERROR_CLOSED : RT_ERROR_IO;
    rt_error_set(error, status, "cannot write to standard output: %s", strerror(errno));
    return status;
}

static rt_status write_output(void *context, const void *data, size_t bytes, rt_error *error) {
    (void)context;
    begin();
    terminal_clear_progress();
    for (size_t done = 0; done < bytes;) {
        const ssize_t written = write(STDOUT_FILENO, (const char *)data + done, bytes - done);
        if (stop_signal != 0) {
            return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
        }
        if (written < 0 && errno != EINTR) {
            return fail_output(error);
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return RT_OK;
}

rt_observer terminal_open(bool quiet) {
    /* If one of these is closed, an output file would take its number and get the messages too.
     * Writes to a read-only stand-in still fail. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
    terminal.quiet = quiet;
    terminal.interactive = isatty(STDERR_FILENO);
    /* Both then come back as failed writes, which clean up. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return (rt_observer){sizeof(rt_observer), NULL,          write_output,
                         show_message,        show_progress, NULL};
}

void terminal_set_exit_status(int status) { terminal.exit_status = status; }

int terminal_close(rt_status status, rt_error *error) {
    if (status == RT_OK && (fflush(stdout) != 0 || ferror(stdout))) {
        status = fail_output(error);
    }
    terminal_clear_progress();
    if (status != RT_OK && stop_signal != 0) {
        if (stop_hint != NULL && strstr(error->message, "--resume") != NULL) {
            print_line("", error->message);
        } else {
            print_stop_hint();
        }
        signal(stop_signal, SIG_DFL);
        raise(stop_signal);
    }
    if (status == RT_OK || status == RT_ERROR_CLOSED) {
        begin();
        return terminal.exit_status;
    }
    print_line("", error->message);
    return terminal.exit_status > 128 ? terminal.exit_status : status == RT_ERROR_INPUT ? 2 : 1;
}

rt_status print_json(json_t *value, rt_error *error) {
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(value);
    if (text == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    puts(text);
    free(text);
    return RT_OK;
}

void json_set_figure(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, json_figure(value));
}
