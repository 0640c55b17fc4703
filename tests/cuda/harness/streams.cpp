/* The driver's functions for streams, events and graphs. Work runs as late as it may: only when the
 * host waits, and only as far as it waits for. */
#include "api.hpp"

#include <deque>
#include <memory>
#include <set>
#include <vector>

using namespace harness;

struct CUgraph_st {
    std::vector<std::function<void()>> nodes;
    std::string names;
    uint64_t ticks = 0;
    std::vector<std::pair<CUevent, uint64_t>> records; /* each with the ticks before it */
};

struct CUgraphExec_st {
    std::shared_ptr<CUgraph_st> graph;
};

struct CUstream_st {
    std::deque<std::function<void()>> queue;
    uint64_t finished = 0, ticks = 0;
    CUgraph_st *capture = nullptr;
};

struct CUevent_st {
    CUstream stream;
    uint64_t place;
    bool has_time;
    uint64_t ticks = 0;
};

namespace {

int captures;
std::set<CUevent> events;
bool is_hung;

void run_until(CUstream stream, uint64_t place, bool may_give_up = false) {
    for (; stream->finished < place && !is_hung; stream->finished++) {
        stream->queue.front()();
        stream->queue.pop_front();
    }
    if (is_hung && !may_give_up) {
        fault("a wait for a device that is hung");
    }
}

bool is_named(const char *name, const char *option) {
    const std::string start = setting(option);
    return !start.empty() && std::string(name).rfind(start, 0) == 0;
}

uint64_t end_of(CUstream stream) { return stream->finished + stream->queue.size(); }

template <typename T> T *counted(T *object) {
    count_object(1);
    return object;
}

} // namespace

void harness::require_no_capture(const char *function) {
    if (captures > 0) {
        fault("a synchronous call during capture: %s", function);
    }
}

void harness::enqueue(void *stream, const char *name, std::function<void()> work) {
    CUstream to = (CUstream)stream;
    if (to == nullptr) {
        fault("%s is on the default stream, which the harness lacks", name);
    }
    if (is_named(name, "HANG")) {
        work = [] { is_hung = true; };
    } else if (is_named(name, "CRASH")) {
        work = crash;
    }
    const uint64_t ticks = is_named(name, "SLOW") ? 10 : 1;
    if (to->capture != nullptr) {
        to->capture->names += std::string(to->capture->nodes.empty() ? "\"" : ", \"") + name + "\"";
        to->capture->nodes.push_back(std::move(work));
        to->capture->ticks += ticks;
    } else {
        to->queue.push_back(std::move(work));
        to->ticks += ticks;
    }
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    IN_CONTEXT();
    *stream = counted(new CUstream_st);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    begin_freeing(__func__);
    run_until(stream, end_of(stream));
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    require_no_capture(__func__);
    run_until(stream, end_of(stream));
    IN_CONTEXT();
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    IN_CONTEXT();
    require_no_capture(__func__);
    stream->capture = new CUgraph_st;
    captures++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    std::unique_ptr<CUgraph_st> captured(stream->capture);
    if (captured == nullptr) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    stream->capture = nullptr;
    captures--;
    *graph = nullptr;
    IN_CONTEXT();
    trace(R"({"graph": [)" + captured->names + "]}");
    *graph = counted(captured.release());
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    begin_freeing(__func__);
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long) {
    IN_CONTEXT();
    *ready = counted(new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph)});
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
    begin_freeing(__func__);
    delete ready;
    return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec, CUstream) {
    IN_CONTEXT();
    require_no_capture(__func__);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    IN_CONTEXT();
    require_no_capture(__func__);
    const uint64_t start = stream->ticks;
    stream->ticks += ready->graph->ticks;
    stream->queue.emplace_back([graph = ready->graph] {
        for (const auto &node : graph->nodes) {
            node();
        }
    });
    for (const auto &[event, within] : ready->graph->records) {
        if (events.count(event) == 0) {
            fault("a graph records an event that has been destroyed");
        }
        *event = {stream, end_of(stream), event->has_time, start + within};
    }
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT();
    *event = counted(new CUevent_st{nullptr, 0, (flags & CU_EVENT_DISABLE_TIMING) == 0});
    events.insert(*event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    begin_freeing(__func__);
    events.erase(event);
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT();
    require_no_capture(__func__);
    *event = {stream, end_of(stream), event->has_time, stream->ticks};
    return CUDA_SUCCESS;
}

/* In a capture, only an external record makes a node, and that flag is invalid anywhere else. */
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    if (flags == CU_EVENT_RECORD_DEFAULT) {
        return cuEventRecord(event, stream);
    }
    IN_CONTEXT();
    if (flags != CU_EVENT_RECORD_EXTERNAL || stream->capture == nullptr) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    stream->capture->records.emplace_back(event, stream->capture->ticks);
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    IN_CONTEXT();
    require_no_capture(__func__);
    if (event->stream != nullptr) {
        run_until(event->stream, event->place);
        trace(R"({"still_queued": )" + std::to_string(event->stream->queue.size()) + "}");
    }
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    require_no_capture(__func__);
    run_until(event->stream, event->place, true);
    IN_CONTEXT();
    return is_hung ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/* The harness has no time. It counts the launches between the events, as a millisecond each, or ten
 * for those that RT_HARNESS_SLOW names. */
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent stop) {
    IN_CONTEXT();
    if (!start->has_time || !stop->has_time || start->stream == nullptr ||
        stop->stream == nullptr) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *milliseconds = (float)(stop->ticks - start->ticks);
    return start->stream->finished >= start->place && stop->stream->finished >= stop->place
               ? CUDA_SUCCESS
               : CUDA_ERROR_NOT_READY;
}
