/* Each lane is a child process, which sends its messages, progress and end through one pipe. */
#include "lanes.h"
#include "profile.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum news_kind { NEWS_MESSAGE, NEWS_PROGRESS, NEWS_END } news_kind;

typedef struct news {
    news_kind kind;
    int32_t lane;
    int32_t level; /* of a message, or the status at the end */
    uint64_t done, total;
    char text[RT_MESSAGE_SIZE]; /* a message, or a unit */
} news;
_Static_assert(sizeof(news) <= PIPE_BUF, "lanes' writes must not mingle");

typedef struct sender {
    int pipe;
    int32_t lane;
    bool has_begun;
    double sent_at;
} sender;

static void send_news(const sender *to, news item, const char *text) {
    item.lane = to->lane;
    snprintf(item.text, sizeof item.text, "%s", text);
    while (write(to->pipe, &item, sizeof item) < 0 && errno == EINTR) {
    }
}

static void send_message(void *context, rt_level level, const char *text) {
    send_news(context, (news){.kind = NEWS_MESSAGE, .level = (int32_t)level}, text);
}

static bool send_progress(void *context, uint64_t done, uint64_t total, const char *unit) {
    sender *to = context;
    const double time = rt_clock_seconds();
    if (!to->has_begun) {
        terminal_catch_signals();
    }
    if (!to->has_begun || (total > 0 && (done == total || time - to->sent_at > 0.1))) {
        send_news(to, (news){.kind = NEWS_PROGRESS, .done = done, .total = total}, unit);
        to->sent_at = time;
    }
    to->has_begun = true;
    return !terminal_is_stopped();
}

pid_t start_child(void) {
    const pid_t parent = getpid();
    signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGTERM, SIG_DFL);
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent) {
            _exit(EXIT_FAILURE);
        }
    }
    return child;
}

static rt_status fail_start(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_IO, "cannot start a process for a device: %s", strerror(errno));
}

rt_status list_all_devices(const rt_runtime *runtime, device_list *found, rt_error *error) {
    struct answer {
        device_list devices;
        rt_error error;
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        return RT_FAIL_MEMORY(error);
    }
    rt_error_set(&shared->error, RT_ERROR_INTERNAL,
                 "a backend crashed while it listed its devices");
    const pid_t child = start_child();
    if (child == 0) {
        device_list *devices = &shared->devices;
        const char *backend = "";
        shared->error.status = rt_runtime_all_devices(runtime, &backend, devices->numbers,
                                                      &devices->count, &shared->error);
        snprintf(devices->backend, sizeof devices->backend, "%s", backend);
        _exit(EXIT_SUCCESS);
    }
    if (child < 0) {
        fail_start(&shared->error);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    *found = shared->devices;
    *error = shared->error;
    munmap(shared, sizeof *shared);
    return error->status;
}

typedef struct lane_state {
    pid_t process;  /* 0 unless it is running */
    int32_t device; /* in the list */
    bool has_ended; /* by its own word */
    uint64_t done, total;
    char unit[32];
} lane_state;

enum { HEARD_SLOTS = 1 << 20 };

typedef struct crew {
    rt_config *config;
    const char *task;
    const rt_lane *lanes;
    const device_list *devices;
    const rt_observer *terminal;
    int ends[2];
    int32_t started, running;
    bool has_begun;
    rt_error failure; /* the first */
    lane_state each[RT_MOST_LANES];
    /* Hashes of messages. Every lane reads the whole input, and tells of the same faults. */
    uint64_t heard[HEARD_SLOTS];
} crew;

static rt_status work_in_lane(const crew *all, const rt_lane *lane, int32_t device,
                              const rt_observer *observer, rt_error *error) {
    const device_list *devices = all->devices;
    if (devices->backend[0] != '\0') {
        char number[16];
        snprintf(number, sizeof number, "%d", devices->numbers[device]);
        RT_TRY(rt_config_set(all->config, "runtime", "backend", devices->backend, NULL, error));
        RT_TRY(rt_config_set(all->config, "runtime", "device", number, NULL, error));
    }
    rt_runtime *runtime;
    const double started = rt_clock_seconds();
    RT_TRY(rt_runtime_open(all->config, observer, &runtime, error));
    const rt_status status =
        load_and_run(runtime, all->config, all->task, lane, started, observer, error);
    rt_runtime_close(runtime);
    return status;
}

static void stop_all(crew *all, const rt_error *reason) {
    if (all->failure.status != RT_OK) {
        return;
    }
    all->failure = *reason;
    for (int32_t i = 0; i < all->started; i++) {
        if (all->each[i].process != 0) {
            kill(all->each[i].process, SIGTERM);
        }
    }
}

static void start_lane(crew *all, int32_t device) {
    if (all->started == all->lanes->count || all->failure.status != RT_OK) {
        return;
    }
    rt_error error = {RT_OK, ""};
    const pid_t child = start_child();
    if (child < 0) {
        fail_start(&error);
        stop_all(all, &error);
        return;
    }
    if (child == 0) {
        close(all->ends[0]);
        sender to = {.pipe = all->ends[1], .lane = all->started};
        const rt_observer observer = {sizeof observer, &to,           NULL,
                                      send_message,    send_progress, NULL};
        rt_lane lane = *all->lanes;
        lane.index = all->started;
        const rt_status status = work_in_lane(all, &lane, device, &observer, &error);
        if (status != RT_OK && terminal_is_stopped()) {
            exit(terminal_close(status, &error));
        }
        send_news(&to, (news){.kind = NEWS_END, .level = (int32_t)status}, error.message);
        exit(EXIT_SUCCESS);
    }
    all->each[all->started++] = (lane_state){.process = child, .device = device};
    all->running++;
}

static void fail_lane(crew *all, const lane_state *lane, rt_status status, const char *text) {
    rt_error error;
    if (status == RT_ERROR_INPUT || all->devices->count == 1) {
        rt_error_set(&error, status, "%s", text);
    } else {
        rt_error_set(&error, status, "device %d: %s", all->devices->numbers[lane->device], text);
    }
    stop_all(all, &error);
}

static bool is_fresh(crew *all, const char *text) {
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (; *text != '\0'; text++) {
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    }
    uint64_t *slot = &all->heard[(hash ^ hash >> 32) % HEARD_SLOTS];
    const bool is = *slot != hash;
    *slot = hash;
    return is;
}

static void take_news(crew *all) {
    for (news item; read(all->ends[0], &item, sizeof item) == sizeof item;) {
        lane_state *lane = &all->each[item.lane];
        if (item.kind == NEWS_MESSAGE && is_fresh(all, item.text)) {
            all->terminal->message(all->terminal->context, (rt_level)item.level, item.text);
        } else if (item.kind == NEWS_PROGRESS) {
            all->has_begun = true;
            lane->done = item.done;
            lane->total = item.total;
            snprintf(lane->unit, sizeof lane->unit, "%.31s", item.text);
        } else if (item.kind == NEWS_END) {
            lane->has_ended = true;
            if (item.level != RT_OK) {
                fail_lane(all, lane, (rt_status)item.level, item.text);
            }
        }
    }
}

/* It sums the lanes that count the same thing as the last one to have started. */
static void show_progress(crew *all) {
    const char *unit = "";
    for (int32_t i = 0; i < all->started; i++) {
        unit = all->each[i].unit[0] != '\0' ? all->each[i].unit : unit;
    }
    uint64_t done = 0;
    uint64_t total = 0;
    bool is_total_known = all->started == all->lanes->count;
    for (const lane_state *lane = all->each; lane < all->each + all->started; lane++) {
        const bool counts = strcmp(lane->unit, unit) == 0;
        done += counts ? lane->done : 0;
        total += lane->total;
        is_total_known = is_total_known && (counts || lane->has_ended);
    }
    if (!all->terminal->progress(all->terminal->context, done, is_total_known ? total : 0, unit)) {
        stop_all(all, &(rt_error){RT_ERROR_CANCELLED, "stopped"});
    }
}

static void collect_ended(crew *all) {
    for (lane_state *lane = all->each; lane < all->each + all->started; lane++) {
        int how;
        if (lane->process == 0 || waitpid(lane->process, &how, WNOHANG) != lane->process) {
            continue;
        }
        lane->process = 0;
        all->running--;
        take_news(all);
        if (!lane->has_ended || how != 0) {
            char text[128];
            snprintf(text, sizeof text, "its process ended: %s",
                     WIFSIGNALED(how) ? strsignal(WTERMSIG(how)) : "it failed");
            /* As if rt itself had been killed, so that a scheduler knows to try again */
            if (WIFSIGNALED(how) && all->failure.status == RT_OK) {
                terminal_set_exit_status(128 + WTERMSIG(how));
            }
            fail_lane(all, lane, RT_ERROR_INTERNAL, text);
        }
        start_lane(all, lane->device);
    }
}

rt_status run_lanes(rt_config *config, const char *task, const rt_lane *lanes,
                    const device_list *devices, const rt_observer *terminal, rt_error *error) {
    enum { MILLISECONDS = 20 };
    crew *all = calloc(1, sizeof *all);
    if (all == NULL || pipe2(all->ends, O_CLOEXEC) != 0) {
        const rt_status status = all == NULL ? RT_FAIL_MEMORY(error) : fail_start(error);
        free(all);
        return status;
    }
    fcntl(all->ends[0], F_SETFL, O_NONBLOCK);
    all->config = config;
    all->task = task;
    all->lanes = lanes;
    all->devices = devices;
    all->terminal = terminal;
    for (int32_t device = 0; device < devices->count; device++) {
        start_lane(all, device);
    }
    while (all->running > 0) {
        poll(&(struct pollfd){.fd = all->ends[0], .events = POLLIN}, 1, MILLISECONDS);
        take_news(all);
        if (all->has_begun) {
            show_progress(all);
        }
        collect_ended(all);
    }
    close(all->ends[0]);
    close(all->ends[1]);
    *error = all->failure;
    free(all);
    return error->status;
}
