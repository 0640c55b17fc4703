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

typedef enum message_kind { MESSAGE_TEXT, MESSAGE_PROGRESS, MESSAGE_END } message_kind;

typedef struct lane_message {
    message_kind kind;
    int32_t lane;
    int32_t level; /* of a message, or the status at the end */
    uint64_t done, total;
    char text[RT_MESSAGE_SIZE]; /* a message, or a unit */
} lane_message;
_Static_assert(sizeof(lane_message) <= PIPE_BUF, "lanes' writes must not mingle");

typedef struct sender {
    int pipe;
    int32_t lane;
    bool has_begun;
    double sent_at;
} sender;

static void send_to_parent(const sender *to, lane_message item, const char *text) {
    item.lane = to->lane;
    snprintf(item.text, sizeof item.text, "%s", text);
    while (write(to->pipe, &item, sizeof item) < 0 && errno == EINTR) {
    }
}

static void send_message(void *context, rt_level level, const char *text) {
    send_to_parent(context, (lane_message){.kind = MESSAGE_TEXT, .level = (int32_t)level}, text);
}

static bool send_progress(void *context, uint64_t done, uint64_t total, const char *unit) {
    sender *to = context;
    const double time = rt_clock_seconds();
    if (!to->has_begun) {
        terminal_catch_signals();
    }
    if (!to->has_begun || (total > 0 && (done == total || time - to->sent_at > 0.1))) {
        send_to_parent(to, (lane_message){.kind = MESSAGE_PROGRESS, .done = done, .total = total},
                       unit);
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
        terminal_set_stop_hint(NULL);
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
    bool has_ended; /* it has sent MESSAGE_END */
    uint64_t done, total;
    char unit[32];
} lane_state;

enum { SEEN_SLOTS = 1 << 20 };

typedef struct workers {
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
    /* Hashes of the messages shown so far. Every lane reads the whole input, so they repeat. */
    uint64_t seen[SEEN_SLOTS];
} workers;

static rt_status work_in_lane(const workers *team, const rt_lane *lane, int32_t device,
                              const rt_observer *observer, rt_error *error) {
    const device_list *devices = team->devices;
    if (devices->backend[0] != '\0') {
        char number[16];
        snprintf(number, sizeof number, "%d", devices->numbers[device]);
        RT_TRY(rt_config_set(team->config, "runtime", "backend", devices->backend, NULL, error));
        RT_TRY(rt_config_set(team->config, "runtime", "device", number, NULL, error));
    }
    rt_runtime *runtime;
    const double started = rt_clock_seconds();
    RT_TRY(rt_runtime_open(team->config, observer, &runtime, error));
    const rt_status status =
        load_and_run(runtime, team->config, team->task, lane, started, observer, NULL, error);
    rt_runtime_close(runtime);
    return status;
}

static void stop_all(workers *team, const rt_error *reason) {
    if (team->failure.status != RT_OK) {
        return;
    }
    team->failure = *reason;
    for (int32_t i = 0; i < team->started; i++) {
        if (team->each[i].process != 0) {
            kill(team->each[i].process, SIGTERM);
        }
    }
}

static void start_lane(workers *team, int32_t device) {
    if (team->started == team->lanes->count || team->failure.status != RT_OK) {
        return;
    }
    rt_error error = {RT_OK, ""};
    const pid_t child = start_child();
    if (child < 0) {
        fail_start(&error);
        stop_all(team, &error);
        return;
    }
    if (child == 0) {
        close(team->ends[0]);
        sender to = {.pipe = team->ends[1], .lane = team->started};
        const rt_observer observer = {sizeof observer, &to,           NULL,
                                      send_message,    send_progress, NULL};
        rt_lane lane = *team->lanes;
        lane.index = team->started;
        const rt_status status = work_in_lane(team, &lane, device, &observer, &error);
        if (status != RT_OK && terminal_is_stopped()) {
            exit(terminal_close(status, &error));
        }
        send_to_parent(&to, (lane_message){.kind = MESSAGE_END, .level = (int32_t)status},
                       error.message);
        exit(EXIT_SUCCESS);
    }
    team->each[team->started++] = (lane_state){.process = child, .device = device};
    team->running++;
}

static void fail_lane(workers *team, const lane_state *lane, rt_status status, const char *text) {
    rt_error error;
    if (status == RT_ERROR_INPUT || team->devices->count == 1) {
        rt_error_set(&error, status, "%s", text);
    } else {
        rt_error_set(&error, status, "device %d: %s", team->devices->numbers[lane->device], text);
    }
    stop_all(team, &error);
}

static bool is_fresh(workers *team, const char *text) {
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (; *text != '\0'; text++) {
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    }
    uint64_t *slot = &team->seen[(hash ^ hash >> 32) % SEEN_SLOTS];
    const bool is = *slot != hash;
    *slot = hash;
    return is;
}

static void read_messages(workers *team) {
    for (lane_message item; read(team->ends[0], &item, sizeof item) == sizeof item;) {
        lane_state *lane = &team->each[item.lane];
        if (item.kind == MESSAGE_TEXT && is_fresh(team, item.text)) {
            team->terminal->message(team->terminal->context, (rt_level)item.level, item.text);
        } else if (item.kind == MESSAGE_PROGRESS) {
            team->has_begun = true;
            lane->done = item.done;
            lane->total = item.total;
            snprintf(lane->unit, sizeof lane->unit, "%.31s", item.text);
        } else if (item.kind == MESSAGE_END) {
            lane->has_ended = true;
            if (item.level != RT_OK) {
                fail_lane(team, lane, (rt_status)item.level, item.text);
            }
        }
    }
}

/* It sums the lanes that count the same thing as the last one to have started. */
static void show_progress(workers *team) {
    const char *unit = "";
    for (int32_t i = 0; i < team->started; i++) {
        unit = team->each[i].unit[0] != '\0' ? team->each[i].unit : unit;
    }
    uint64_t done = 0;
    uint64_t total = 0;
    bool is_total_known = team->started == team->lanes->count;
    for (const lane_state *lane = team->each; lane < team->each + team->started; lane++) {
        const bool counts = strcmp(lane->unit, unit) == 0;
        done += counts ? lane->done : 0;
        total += lane->total;
        is_total_known = is_total_known && (counts || lane->has_ended);
    }
    if (!team->terminal->progress(team->terminal->context, done, is_total_known ? total : 0,
                                  unit)) {
        stop_all(team, &(rt_error){RT_ERROR_CANCELLED, "stopped"});
    }
}

static void collect_ended(workers *team) {
    for (lane_state *lane = team->each; lane < team->each + team->started; lane++) {
        int how;
        if (lane->process == 0 || waitpid(lane->process, &how, WNOHANG) != lane->process) {
            continue;
        }
        lane->process = 0;
        team->running--;
        read_messages(team);
        if (!lane->has_ended || how != 0) {
            char text[128];
            snprintf(text, sizeof text, "its process ended: %s",
                     WIFSIGNALED(how) ? strsignal(WTERMSIG(how)) : "it failed");
            /* As if rt itself had been killed, so that a scheduler knows to try again */
            if (WIFSIGNALED(how) && team->failure.status == RT_OK) {
                terminal_set_exit_status(128 + WTERMSIG(how));
            }
            fail_lane(team, lane, RT_ERROR_INTERNAL, text);
        }
        start_lane(team, lane->device);
    }
}

static void count_records(const workers *team, rt_work *work) {
    static char unit[sizeof team->each->unit];
    for (const lane_state *lane = team->each; lane < team->each + team->started; lane++) {
        if (lane->total > 0 && lane->done == lane->total) {
            work->unit = memcpy(unit, lane->unit, sizeof unit);
            work->records += lane->done;
        }
    }
}

rt_status run_lanes(rt_config *config, const char *task, const rt_lane *lanes,
                    const device_list *devices, const rt_observer *terminal, rt_work *work,
                    rt_error *error) {
    enum { MILLISECONDS = 20 };
    workers *team = calloc(1, sizeof *team);
    if (team == NULL || pipe2(team->ends, O_CLOEXEC) != 0) {
        const rt_status status = team == NULL ? RT_FAIL_MEMORY(error) : fail_start(error);
        free(team);
        return status;
    }
    fcntl(team->ends[0], F_SETFL, O_NONBLOCK);
    team->config = config;
    team->task = task;
    team->lanes = lanes;
    team->devices = devices;
    team->terminal = terminal;
    for (int32_t device = 0; device < devices->count; device++) {
        start_lane(team, device);
    }
    while (team->running > 0) {
        poll(&(struct pollfd){.fd = team->ends[0], .events = POLLIN}, 1, MILLISECONDS);
        read_messages(team);
        if (team->has_begun) {
            show_progress(team);
        }
        collect_ended(team);
    }
    close(team->ends[0]);
    close(team->ends[1]);
    count_records(team, work);
    *error = team->failure;
    free(team);
    return error->status;
}
