/* The stand-in for cuDNN's backend API, with its single op for attention on ragged tensors. It
 * holds the caller to what cudnn_graph.h says of each descriptor, and computes on the host. */
#include "api.hpp"
#include "matrices.hpp"

#pragma GCC visibility push(default)
#include <cudnn.h>
#pragma GCC visibility pop

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

/* NVIDIA's own frontend still gives a plan its handle. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using namespace harness;

struct cudnnContext {
    cudaStream_t stream = nullptr;
};

namespace {

typedef cudnnBackendAttributeName_t attribute;
typedef cudnnBackendDescriptorType_t kind;

constexpr kind TENSOR = CUDNN_BACKEND_TENSOR_DESCRIPTOR;
constexpr kind ATTENTION = CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR;
constexpr kind GRAPH = CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
constexpr kind HEURISTICS = CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR;
constexpr kind ENGINE = CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
constexpr kind PLAN = CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
constexpr kind PACK = CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR;
constexpr cudnnBackendAttributeType_t LINK = CUDNN_TYPE_BACKEND_DESCRIPTOR;

struct rule {
    kind of;
    cudnnBackendAttributeType_t type;
    bool is_required;
    int64_t count; /* or 0 for any */
    kind linked = TENSOR;
};

/* The operation's lengths are optional only if no tensor is ragged. */
const std::map<attribute, rule> &rules() {
    static const std::map<attribute, rule> all = {
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, {TENSOR, CUDNN_TYPE_INT64, true, 1}},
        {CUDNN_ATTR_TENSOR_DATA_TYPE, {TENSOR, CUDNN_TYPE_DATA_TYPE, true, 1}},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {TENSOR, CUDNN_TYPE_INT64, true, 1}},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, {TENSOR, CUDNN_TYPE_INT64, true, 4}},
        {CUDNN_ATTR_TENSOR_STRIDES, {TENSOR, CUDNN_TYPE_INT64, true, 4}},
        {CUDNN_ATTR_TENSOR_IS_BY_VALUE, {TENSOR, CUDNN_TYPE_BOOLEAN, false, 1}},
        {CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, {TENSOR, LINK, false, 1}},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, {ATTENTION, LINK, true, 1}},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, {ATTENTION, LINK, true, 1}},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, {ATTENTION, LINK, true, 1}},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, {ATTENTION, LINK, true, 1}},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, {ATTENTION, LINK, true, 1}},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, {ATTENTION, LINK, true, 1}},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, {ATTENTION, LINK, true, 1}},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, {GRAPH, CUDNN_TYPE_HANDLE, true, 1}},
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, {GRAPH, LINK, true, 1, ATTENTION}},
        {CUDNN_ATTR_ENGINEHEUR_MODE, {HEURISTICS, CUDNN_TYPE_HEUR_MODE, true, 1}},
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {HEURISTICS, LINK, true, 1, GRAPH}},
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, {PLAN, CUDNN_TYPE_HANDLE, true, 1}},
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {PLAN, LINK, true, 1, ENGINE}},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {PACK, CUDNN_TYPE_INT64, true, 0}},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, {PACK, CUDNN_TYPE_VOID_PTR, true, 0}},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, {PACK, CUDNN_TYPE_VOID_PTR, true, 1}},
    };
    return all;
}

typedef std::vector<int64_t> numbers;

struct descriptor {
    kind is;
    bool is_final = false;
    std::map<attribute, numbers> values = {};
    int64_t rank = 0; /* of an engine */

    const numbers &list(attribute name) const {
        if (values.count(name) == 0) {
            fault("a descriptor of cuDNN's lacks attribute %d", name);
        }
        return values.at(name);
    }
    int64_t one(attribute name) const { return list(name)[0]; }
    const descriptor &follow(attribute name, kind wanted = TENSOR) const;
};

std::map<int64_t, descriptor> descriptors;
std::set<int64_t> handles;

descriptor &find(int64_t number) {
    if (descriptors.count(number) == 0) {
        fault("a descriptor of cuDNN's is used, and has been destroyed or was never made");
    }
    return descriptors.at(number);
}

const descriptor &finished(int64_t number, kind wanted) {
    const descriptor &found = find(number);
    if (found.is != wanted || !found.is_final) {
        fault("cuDNN wants a finalised descriptor of type %d, and gets one of %d", wanted,
              found.is);
    }
    return found;
}

const descriptor &descriptor::follow(attribute name, kind wanted) const {
    return finished(one(name), wanted);
}

void require(bool holds, const char *what) {
    if (!holds) {
        fault("cuDNN needs %s", what);
    }
}

#define MAY_REFUSE()                                                                               \
    require_context(__func__);                                                                     \
    if (is_failing(__func__)) {                                                                    \
        return CUDNN_STATUS_EXECUTION_FAILED;                                                      \
    }

/* Checking the op */

enum { QUERY, KEY, VALUE, OUT, OPERANDS };
enum { BATCH, HEAD, ROW, CHANNEL };

const descriptor &operand(const descriptor &op, int which) {
    return op.follow(std::array{
        CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
        CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC}[(size_t)which]);
}

const numbers &extents(const descriptor &tensor) {
    return tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS);
}

bool is_vector(const descriptor &tensor, cudnnDataType_t type, int64_t count) {
    return tensor.one(CUDNN_ATTR_TENSOR_DATA_TYPE) == type &&
           extents(tensor) == numbers{count, 1, 1, 1} &&
           tensor.list(CUDNN_ATTR_TENSOR_STRIDES)[0] == 1;
}

void check_attention(const descriptor &op) {
    const numbers &q = extents(operand(op, QUERY));
    const numbers &k = extents(operand(op, KEY));
    const numbers &v = extents(operand(op, VALUE));
    require(k[BATCH] == q[BATCH] && k[CHANNEL] == q[CHANNEL] && v[BATCH] == q[BATCH] &&
                v[ROW] == k[ROW] && q[HEAD] % k[HEAD] == 0 && q[HEAD] % v[HEAD] == 0 &&
                extents(operand(op, OUT)) == numbers{q[BATCH], q[HEAD], q[ROW], v[CHANNEL]},
            "query, key, value and output to fit together");
    for (int which = 0; which < OPERANDS; which++) {
        const descriptor &tensor = operand(op, which);
        const numbers &strides = tensor.list(CUDNN_ATTR_TENSOR_STRIDES);
        require(tensor.one(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16, "bf16");
        require(strides[CHANNEL] == 1 && tensor.one(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) % 16 == 0 &&
                    (strides[HEAD] | strides[ROW] | extents(tensor)[CHANNEL]) % 8 == 0,
                "heads that are whole runs of 16 bytes");
        require(is_vector(tensor.follow(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC), CUDNN_DATA_INT64,
                          q[BATCH] + 1),
                "one more ragged offset than sequences");
    }
    for (const attribute name : {CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC,
                                 CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC}) {
        require(is_vector(op.follow(name), CUDNN_DATA_INT32, q[BATCH]), "a length a sequence");
    }
    const descriptor &scale = op.follow(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC);
    require(is_vector(scale, CUDNN_DATA_FLOAT, 1) && scale.one(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0,
            "a float for a scale, which the harness takes only by value");
}

/* The first engine wants more than any caller has, and the second a megabyte. */
int64_t workspace_bytes(const descriptor &plan) {
    return plan.follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, ENGINE).rank == 0 ? 1LL << 40
                                                                                  : 1 << 20;
}

/* Running it */

struct ragged {
    uint64_t data, offsets;
    numbers extents, strides;

    uint64_t row_at(int64_t sequence, int64_t head, int64_t row) const {
        int64_t offset;
        read_block(offsets + (uint64_t)sequence * sizeof offset, &offset, sizeof offset);
        require(offset % 8 == 0, "each sequence to start at a multiple of 16 bytes");
        return data + 2 * (uint64_t)(offset + head * strides[HEAD] + row * strides[ROW]);
    }
    std::vector<float> read(int64_t sequence, int64_t head, int64_t rows) const {
        return read_lines(row_at(sequence, head, 0), (uint64_t)rows, (uint64_t)extents[CHANNEL],
                          (uint64_t)strides[ROW], 2);
    }
};

struct problem {
    std::array<ragged, OPERANDS> tensors;
    std::array<uint64_t, 2> lengths; /* of queries and keys */
    double scale;
};

/* A query with no key gets NaN, as from cuDNN before 9.25. */
void attend(const problem &given, int64_t sequence, int64_t head, int64_t queries, int64_t keys) {
    const auto &in = given.tensors;
    const auto read = [&](size_t which, int64_t rows) {
        const int64_t sharing = in[QUERY].extents[HEAD] / in[which].extents[HEAD];
        return in[which].read(sequence, head / sharing, rows);
    };
    const auto q = read(QUERY, queries);
    const auto k = read(KEY, keys);
    const auto v = read(VALUE, keys);
    const size_t size = (size_t)in[QUERY].extents[CHANNEL];
    const size_t width = (size_t)in[VALUE].extents[CHANNEL];
    for (size_t row = 0; row < (size_t)queries; row++) {
        std::vector<double> sums(width);
        double total = 0;
        for (size_t key = 0; key < (size_t)keys; key++) {
            const double weight =
                exp(given.scale * dot_product(&q[row * size], &k[key * size], size));
            total += weight;
            for (size_t i = 0; i < width; i++) {
                sums[i] += weight * v[key * width + i];
            }
        }
        std::vector<uint16_t> out(width);
        std::transform(sums.begin(), sums.end(), out.begin(),
                       [&](double sum) { return rt_bf16_round((float)(sum / total)); });
        write_block(in[OUT].row_at(sequence, head, (int64_t)row), out.data(), 2 * width);
    }
}

/* With RT_HARNESS_WRONG_ATTENTION, it leaves out each sequence's last key. */
void attend_all(const problem &given) {
    const numbers &shape = given.tensors[QUERY].extents;
    for (int64_t sequence = 0; sequence < shape[BATCH]; sequence++) {
        std::array<int32_t, 2> counts;
        for (const size_t side : {QUERY, KEY}) {
            read_block(given.lengths[side] + 4 * (uint64_t)sequence, &counts[side], 4);
            require(counts[side] >= 0 && counts[side] <= given.tensors[side].extents[ROW],
                    "lengths within its tensors' extents");
        }
        for (int64_t head = 0; head < shape[HEAD] && counts[QUERY] > 0; head++) {
            attend(given, sequence, head, counts[QUERY],
                   counts[KEY] - setting("WRONG_ATTENTION", 0));
        }
    }
}

problem bind(const descriptor &op, const descriptor &pack) {
    numbers ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const numbers &addresses = pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    require(ids.size() == addresses.size(), "an address for each id");
    const auto address_of = [&](const descriptor &tensor) {
        const auto id = std::find(ids.begin(), ids.end(), tensor.one(CUDNN_ATTR_TENSOR_UNIQUE_ID));
        require(id != ids.end(), "each tensor to have its own id, and an address");
        *id = INT64_MIN;
        const int64_t address = addresses[(size_t)(id - ids.begin())];
        require(address % tensor.one(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
                "the alignment that it was told of");
        return (uint64_t)address;
    };
    problem made;
    for (int which = 0; which < OPERANDS; which++) {
        const descriptor &tensor = operand(op, which);
        made.tensors[(size_t)which] = {
            address_of(tensor), address_of(tensor.follow(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC)),
            extents(tensor), tensor.list(CUDNN_ATTR_TENSOR_STRIDES)};
    }
    made.lengths = {address_of(op.follow(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC)),
                    address_of(op.follow(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC))};
    made.scale = *__builtin_bit_cast(
        const float *, address_of(op.follow(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC)));
    return made;
}

int64_t number_at(const void *values, cudnnBackendAttributeType_t type, int64_t index) {
    if (type == CUDNN_TYPE_BOOLEAN) {
        return ((const bool *)values)[index];
    }
    const bool is_enum = type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_HEUR_MODE;
    int64_t number = 0;
    const size_t size = is_enum ? sizeof(int) : sizeof number;
    memcpy(&number, (const char *)values + (size_t)index * size, size);
    return number;
}

} // namespace

size_t cudnnGetVersion() {
    trace(R"({"call": "cudnnGetVersion"})");
    return (size_t)setting("CUDNN_VERSION", CUDNN_VERSION);
}

const char *cudnnGetErrorString(cudnnStatus_t) { return "a failure in the harness"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    MAY_REFUSE();
    require_no_capture(__func__);
    count_object(1);
    *handle = new cudnnContext;
    handles.insert((int64_t)*handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    begin_freeing(__func__);
    require(handles.erase((int64_t)handle) == 1, "a handle to destroy");
    delete handle;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    MAY_REFUSE();
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

/* A descriptor is a number that is never used again. */
cudnnStatus_t cudnnBackendCreateDescriptor(kind is, cudnnBackendDescriptor_t *made) {
    static int64_t last;
    MAY_REFUSE();
    count_object(1);
    descriptors[++last] = {is};
    *made = __builtin_bit_cast(cudnnBackendDescriptor_t, last);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t given) {
    require(descriptors.erase((int64_t)given) == 1, "a descriptor to destroy");
    count_object(-1);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t given, attribute name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    MAY_REFUSE();
    descriptor &own = find((int64_t)given);
    const auto found = rules().find(name);
    if (found == rules().end() || own.is_final || found->second.of != own.is ||
        found->second.type != type || (found->second.count != 0 && found->second.count != count)) {
        fault("cuDNN's descriptor of type %d takes no attribute %d of %ld of type %d", own.is, name,
              count, type);
    }
    numbers &list = own.values[name] = {};
    for (int64_t i = 0; i < count; i++) {
        list.push_back(number_at(values, type, i));
    }
    if (type == LINK) {
        own.follow(name, found->second.linked);
    }
    require(type != CUDNN_TYPE_HANDLE || handles.count(list[0]) == 1, "a valid handle");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t given) {
    MAY_REFUSE();
    descriptor &own = find((int64_t)given);
    for (const auto &[name, how] : rules()) {
        if (how.of == own.is && how.is_required) {
            own.list(name);
        }
    }
    if (own.is == TENSOR) {
        for (const attribute name : {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES}) {
            require(*std::min_element(own.list(name).begin(), own.list(name).end()) > 0,
                    "extents and strides to be positive");
        }
    } else if (own.is == ATTENTION) {
        require(setting("CUDNN_VERSION", CUDNN_VERSION) >= 91500, "to be 9.15 to take lengths");
        check_attention(own);
    } else if (own.is == HEURISTICS) {
        require(own.one(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_A, "mode A for attention");
    } else if (own.is == PLAN) {
        /* It compiles and loads a kernel. */
        require_no_capture(__func__);
        trace(R"({"plan": "attention"})");
    }
    own.is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* The heuristics fill in the caller's descriptors with RT_HARNESS_CUDNN_ENGINES engines. */
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t given, attribute name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t *count, void *values) {
    MAY_REFUSE();
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64 && most == 1) {
        *(int64_t *)values = workspace_bytes(finished((int64_t)given, PLAN));
        *count = 1;
        return CUDNN_STATUS_SUCCESS;
    }
    require(name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == LINK, "an attribute that it can give");
    const descriptor &heuristics = finished((int64_t)given, HEURISTICS);
    *count = std::min(most, setting("CUDNN_ENGINES", 2));
    for (int64_t rank = 0; rank < *count; rank++) {
        descriptor &engine = find(number_at(values, LINK, rank));
        require(engine.is == ENGINE && !engine.is_final, "fresh descriptors for its engines");
        engine = {ENGINE, true, heuristics.values, rank};
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t given_plan,
                                  cudnnBackendDescriptor_t given_pack) {
    MAY_REFUSE();
    const descriptor &plan = finished((int64_t)given_plan, PLAN);
    const descriptor &pack = finished((int64_t)given_pack, PACK);
    const problem bound = bind(plan.follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, ENGINE)
                                   .follow(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, GRAPH)
                                   .follow(CUDNN_ATTR_OPERATIONGRAPH_OPS, ATTENTION),
                               pack);
    const auto workspace = (uint64_t)pack.one(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
    const auto bytes = (size_t)workspace_bytes(plan);
    check_range(workspace, bytes);
    require(workspace % 128 == 0, "a workspace that is aligned for its tensor maps");
    enqueue(handle->stream, "cudnnBackendExecute", [=] {
        finished((int64_t)given_plan, PLAN);
        trace(R"({"attention": "cudnn"})");
        write_block(workspace, std::vector<char>(bytes, -1).data(), bytes);
        attend_all(bound);
    });
    return CUDNN_STATUS_SUCCESS;
}
