/* OpenMP would not do here. Its regions wait for every thread, and spin for milliseconds while they
 * do, so a thread that shares a core makes each of them cost a time slice. */
#include "team.h"

#include "rt/observer.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOOKS = 64 /* a few microseconds' worth */ };

/* Longer than the threads of a short step differ by, and much shorter than a time slice. */
static const double spin_seconds = 100e-6;

typedef struct member {
    cpu_team *team;
    pthread_t thread;
    int32_t index;
    bool is_short_handed; /* it took another's share in the last round */
} member;

/* A round is one phase of one step. Its number is even, and an odd one means that there is no job.
 * Only a thread that has claimed a share may read the job, since the round cannot end without it.
 */
struct cpu_team {
    _Alignas(128) _Atomic int32_t finished; /* shares of this round */
    _Alignas(128) _Atomic uint32_t round;
    _Atomic int32_t sleepers;
    atomic_bool is_closing;
    team_work *work;
    void *context;
    size_t step, steps;
    int32_t phase, count;

    int32_t wanted, started; /* threads, with the caller's */
    pid_t process;           /* that started them: a forked child has none */
    member *members;
    cpu_share shares[];
};

static bool is_idle(uint32_t round) { return round % 2 == 1; }

/* These accesses are sequentially consistent, so this sees a sleeper, or the sleeper sees the new
 * round. */
static void open_round(cpu_team *team, uint32_t round) {
    team->round = round;
    if (team->sleepers > 0) {
        syscall(SYS_futex, &team->round, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

static bool ends_soon(const cpu_team *team, uint32_t round) {
    for (int32_t look = 0; look < LOOKS; look++) {
        if (team->round != round) {
            return true;
        }
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
    return false;
}

static void await_end(cpu_team *team, uint32_t round) {
    for (double end = 0; !ends_soon(team, round);) {
        const double now = rt_clock_seconds();
        end = end == 0 ? now + spin_seconds : end;
        if (now > end) {
            team->sleepers++;
            syscall(SYS_futex, &team->round, FUTEX_WAIT_PRIVATE, round, NULL, NULL, 0);
            team->sleepers--;
        }
    }
}

/* Does the share, unless another thread has claimed it. */
static bool take_share(cpu_team *team, int32_t index, uint32_t round) {
    cpu_share *share = &team->shares[index];
    uint32_t before = round - 2;
    if (share->claimed != before ||
        !atomic_compare_exchange_strong(&share->claimed, &before, round)) {
        return false;
    }
    cpu_worker worker = {index,
                         team->count,
                         team->step,
                         team->phase,
                         .shares = team->shares,
                         .turn = (int32_t)(round / 2 % 2)};
    atomic_store_explicit(&share->taken[1 - worker.turn], 0, memory_order_relaxed);
    team->work(team->context, &worker);
    if (++team->finished == worker.count) {
        atomic_store_explicit(&team->finished, 0, memory_order_relaxed);
        team->phase = worker.has_more ? team->phase + 1 : 0;
        team->step += !worker.has_more;
        open_round(team, round + (team->step < team->steps ? 2 : 1));
    }
    return true;
}

/* Looking at the others' shares costs a cache miss each, so it first gives the round time to end.
 */
static void take_part(member *self, uint32_t round) {
    cpu_team *team = self->team;
    take_share(team, self->index, round);
    if (!self->is_short_handed && ends_soon(team, round)) {
        return;
    }
    self->is_short_handed = false;
    for (int32_t i = 1; i < team->count && team->round == round; i++) {
        self->is_short_handed |= take_share(team, (self->index + i) % team->count, round);
    }
    await_end(team, round);
}

static void *help(void *context) {
    member *self = context;
    for (uint32_t round = self->team->round; !self->team->is_closing; round = self->team->round) {
        if (is_idle(round)) {
            await_end(self->team, round);
        } else {
            take_part(self, round);
        }
    }
    return NULL;
}

/* If a thread cannot start, the others do its shares. None takes the host program's signals. */
static void start_threads(cpu_team *team) {
    static const int own_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof own_signals / sizeof own_signals[0]; i++) {
        sigdelset(&blocked, own_signals[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    team->process = getpid();
    team->sleepers = 0;
    for (team->started = 1; team->started < team->wanted; team->started++) {
        member *next = &team->members[team->started];
        if (pthread_create(&next->thread, NULL, help, next) != 0) {
            break;
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

cpu_team *team_open(int32_t shares, int32_t processors) {
    const int32_t threads = shares < processors ? shares : processors;
    const size_t bytes = sizeof(cpu_team) + (size_t)shares * sizeof(cpu_share);
    cpu_team *team = aligned_alloc(_Alignof(cpu_team), bytes);
    member *members = calloc((size_t)threads, sizeof *members);
    if (team == NULL || members == NULL) {
        free(team);
        free(members);
        return NULL;
    }
    memset(team, 0, bytes);
    team->round = 1;
    team->count = shares;
    team->wanted = threads;
    team->members = members;
    for (int32_t i = 0; i < threads; i++) {
        members[i] = (member){team, .index = (int32_t)team_part(shares, i, threads).begin};
    }
    return team;
}

void team_close(cpu_team *team) {
    team->is_closing = true;
    open_round(team, team->round + 2);
    for (int32_t i = 1; team->process == getpid() && i < team->started; i++) {
        pthread_join(team->members[i].thread, NULL);
    }
    free(team->members);
    free(team);
}

void team_run(cpu_team *team, team_work *work, void *context, size_t steps) {
    if (steps == 0) {
        return;
    }
    if (team->wanted > 1 && team->process != getpid()) {
        start_threads(team);
    }
    team->work = work;
    team->context = context;
    team->step = 0;
    team->steps = steps;
    open_round(team, team->round + 1);
    for (uint32_t round; !is_idle(round = team->round);) {
        take_part(&team->members[0], round);
    }
}
