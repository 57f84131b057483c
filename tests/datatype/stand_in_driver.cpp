#include "tests/datatype/stand_in_driver.hpp"

#include "transports/cuda/driver_api.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

using namespace weft::cuda;

struct weft::cuda::OpaqueStream {
    struct Copy {
        void* to;
        const void* from;
        std::size_t size;
    };
    std::vector<Copy> waiting;
    bool blocking = false;
};

namespace {

constexpr Result invalid_value = 1;
constexpr Result invalid_context = 201;
constexpr Result not_supported = 801;

struct Allocation {
    std::vector<unsigned char> back_door;
    bool managed;
    bool mapped = false;
    bool sync_memops = false;
};

/// What is left of a synchronous copy that has returned.
struct LateCopy {
    Pointer to;
    std::vector<unsigned char> bytes;
};

std::recursive_mutex mutex;
std::map<Pointer, Allocation, std::greater<>> allocations;
weft::test::stand_in::Counts totals{};
long busy_streams = 0;
long copies_until_failure = -1;
bool lookups_fail = false;
bool initialized = false;
bool kernel_runs = false;
unsigned context_flags = 0;
std::vector<LateCopy> late_copies;
std::set<StreamHandle> streams;
std::map<void*, unsigned long long> host_buffer_ids;
unsigned long long last_buffer_id = 0;
thread_local int pushed_contexts = 0;

void require(bool condition, const char* what) {
    if (!condition) {
        std::fprintf(stderr, "the stand-in driver expected %s\n", what);
        std::abort();
    }
}

std::unique_lock<std::recursive_mutex> enter_context() {
    require(pushed_contexts > 0, "a current context");
    return std::unique_lock(mutex);
}

std::pair<const Pointer, Allocation>* allocation_at(Pointer address) {
    const auto found = allocations.lower_bound(address);
    return found != allocations.end() && address - found->first < found->second.back_door.size()
               ? &*found
               : nullptr;
}

unsigned char* reach(Pointer address, std::size_t size) {
    auto* const found = allocation_at(address);
    if (found == nullptr)
        return reinterpret_cast<unsigned char*>(address);
    require(address - found->first + size <= found->second.back_door.size(),
            "a copy within its allocation");
    return found->second.back_door.data() + (address - found->first);
}

void finish_late_copies(const void* only_allocation = nullptr) {
    std::erase_if(late_copies, [&](const LateCopy& copy) {
        if (only_allocation != nullptr && allocation_at(copy.to) != only_allocation)
            return false;
        std::ranges::copy(copy.bytes, reach(copy.to, copy.bytes.size()));
        return true;
    });
}

Result enqueue(StreamHandle stream, const RowsCopy& rows) {
    const auto lock = enter_context();
    require(streams.contains(stream), "a stream that exists");
    if (copies_until_failure == 0)
        return invalid_value;
    copies_until_failure -= copies_until_failure > 0 ? 1 : 0;
    ++totals.copies;
    busy_streams += stream->waiting.empty() ? 1 : 0;
    totals.busy_streams = std::max(totals.busy_streams, busy_streams);
    for (std::size_t row = 0; row < rows.height; ++row)
        stream->waiting.push_back({reach(rows.to.device + row * rows.to.pitch, rows.width),
                                   reach(rows.from.device + row * rows.from.pitch, rows.width),
                                   rows.width});
    return success;
}

Result allocate_in_context(Pointer* address, std::size_t size, bool managed) {
    const auto lock = enter_context();
    if (size > std::size_t{1} << 36)
        return out_of_memory;
    *address = reinterpret_cast<Pointer>(weft::test::stand_in::allocate(size, managed));
    return success;
}

} // namespace

namespace weft::test::stand_in {

void* allocate(std::size_t size, bool managed) {
    void* address = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(address != MAP_FAILED, "room for an allocation");
    const std::lock_guard lock(mutex);
    allocations[reinterpret_cast<Pointer>(address)] = {std::vector<unsigned char>(size), managed};
    ++totals.allocations;
    initialized = true;
    return address;
}

void* allocate_mapped(std::size_t size) {
    const std::lock_guard lock(mutex);
    void* address = allocate(size);
    allocation_at(reinterpret_cast<Pointer>(address))->second.mapped = true;
    return address;
}

void copy_to_device(void* address, const void* source, std::size_t size) {
    const std::lock_guard lock(mutex);
    const auto* bytes = static_cast<const unsigned char*>(source);
    const auto* target = allocation_at(reinterpret_cast<Pointer>(address));
    late_copies.push_back({reinterpret_cast<Pointer>(address), {bytes, bytes + size}});
    if (target->second.sync_memops || (context_flags & context_sync_memops) != 0)
        finish_late_copies(target);
}

void reset_device() {
    const std::lock_guard lock(mutex);
    for (OpaqueStream* stream : std::exchange(streams, {}))
        delete stream;
    for (const auto& [address, id] : std::exchange(host_buffer_ids, {}))
        std::free(address);
    totals.host_buffers = 0;
}

void run_kernel(bool running) {
    const std::lock_guard lock(mutex);
    kernel_runs = running;
}

void free(void* address) {
    const std::lock_guard lock(mutex);
    finish_late_copies();
    const auto freed = allocations.extract(reinterpret_cast<Pointer>(address));
    require(!freed.empty(), "an allocation to free");
    ::munmap(address, freed.mapped().back_door.size());
    --totals.allocations;
}

unsigned char* back_door(void* address) {
    const std::lock_guard lock(mutex);
    return reach(reinterpret_cast<Pointer>(address), 0);
}

void fail_copies_after(long successes) {
    const std::lock_guard lock(mutex);
    copies_until_failure = successes;
}

void fail_lookups(bool failing) {
    const std::lock_guard lock(mutex);
    lookups_fail = failing;
}

Counts counts() {
    const std::lock_guard lock(mutex);
    const Counts now = totals;
    totals.busy_streams = 0;
    return now;
}

} // namespace weft::test::stand_in

// NOLINTBEGIN(readability-identifier-naming): the driver's names
extern "C" {

#define DECLARE(name, symbol, ...) Result symbol(__VA_ARGS__);
WEFT_CUDA_CALLS(DECLARE)

Result cuCtxSetFlags(unsigned flags);

Result cuInit(unsigned /*flags*/) {
    const std::lock_guard lock(mutex);
    initialized = true;
    return success;
}

Result cuGetErrorString(Result result, const char** text) {
    *text = result == out_of_memory ? "out of memory" : "invalid argument";
    return success;
}

Result cuPointerGetAttributes(unsigned count, Attribute* asked, void** answers, Pointer address) {
    const std::lock_guard lock(mutex);
    ++totals.lookups;
    if (!initialized)
        return not_initialized;
    if (lookups_fail)
        return invalid_context;
    const auto* found = allocation_at(address);
    for (unsigned i = 0; i < count; ++i) {
        if (asked[i] == Attribute::buffer_id) {
            const auto buffer = host_buffer_ids.find(reinterpret_cast<void*>(address));
            *static_cast<unsigned long long*>(answers[i]) =
                buffer != host_buffer_ids.end() ? buffer->second : 0;
            continue;
        }
        int answer = found != nullptr ? 0 : -2;
        if (asked[i] == Attribute::memory_type)
            answer = found != nullptr ? static_cast<int>(MemoryKind::device) : 0;
        else if (asked[i] == Attribute::is_managed)
            answer = found != nullptr && found->second.managed ? 1 : 0;
        else if (asked[i] == Attribute::sync_memops)
            answer = found != nullptr && found->second.sync_memops ? 1 : 0;
        std::memcpy(answers[i], &answer, sizeof answer);
    }
    return success;
}

Result cuPointerSetAttribute(const void* value, Attribute attribute, Pointer address) {
    const auto lock = enter_context();
    auto* const found = allocation_at(address);
    if (found == nullptr || attribute != Attribute::sync_memops)
        return invalid_value;
    if (found->second.mapped)
        return not_supported;
    found->second.sync_memops = *static_cast<const unsigned*>(value) != 0;
    finish_late_copies(found);
    return success;
}

Result cuCtxGetFlags(unsigned* flags) {
    const auto lock = enter_context();
    *flags = context_flags;
    return success;
}

Result cuCtxSetFlags(unsigned flags) {
    const auto lock = enter_context();
    context_flags = flags;
    return success;
}

Result cuDeviceGet(DeviceHandle* device, int ordinal) {
    *device = 0;
    return ordinal == 0 ? success : invalid_value;
}

Result cuCtxGetDevice(DeviceHandle* device) {
    *device = 0;
    return pushed_contexts > 0 ? success : invalid_context;
}

Result cuDevicePrimaryCtxRetain(ContextHandle* context, DeviceHandle /*device*/) {
    const std::lock_guard lock(mutex);
    ++totals.contexts;
    *context = reinterpret_cast<ContextHandle>(&totals);
    return success;
}

Result cuDevicePrimaryCtxRelease_v2(DeviceHandle /*device*/) {
    const std::lock_guard lock(mutex);
    require(--totals.contexts >= 0 && pushed_contexts == 0, "a context that is held and popped");
    context_flags = totals.contexts > 0 ? context_flags : 0;
    return success;
}

Result cuCtxPushCurrent_v2(ContextHandle /*context*/) {
    const std::lock_guard lock(mutex);
    require(totals.contexts > 0 && pushed_contexts++ == 0, "one context that is held");
    return success;
}

Result cuCtxPopCurrent_v2(ContextHandle* /*context*/) {
    require(pushed_contexts-- > 0, "a context to pop");
    return success;
}

Result cuStreamCreate(StreamHandle* stream, unsigned flags) {
    const auto lock = enter_context();
    *stream = new OpaqueStream{.blocking = (flags & stream_non_blocking) == 0};
    streams.insert(*stream);
    return success;
}

Result cuStreamDestroy_v2(StreamHandle stream) {
    const auto lock = enter_context();
    require(streams.erase(stream) == 1, "a stream that exists");
    require(stream->waiting.empty(), "a stream to be waited for before it goes");
    delete stream;
    return success;
}

Result cuStreamQuery(StreamHandle stream) {
    const auto lock = enter_context();
    if (reinterpret_cast<std::uintptr_t>(stream) == default_streams[0])
        return kernel_runs ? not_ready : success;
    require(reinterpret_cast<std::uintptr_t>(stream) == default_streams[1], "a default stream");
    const bool idle = late_copies.empty();
    finish_late_copies();
    return idle ? success : not_ready;
}

Result cuStreamSynchronize(StreamHandle stream) {
    const auto lock = enter_context();
    require(!stream->blocking || !kernel_runs, "no wait behind a kernel that awaits a message");
    busy_streams -= stream->waiting.empty() ? 0 : 1;
    for (const OpaqueStream::Copy& copy : std::exchange(stream->waiting, {}))
        std::memcpy(copy.to, copy.from, copy.size);
    return success;
}

Result cuMemHostAlloc(void** address, std::size_t size, unsigned /*flags*/) {
    const auto lock = enter_context();
    ++totals.host_buffers;
    *address = std::malloc(size);
    host_buffer_ids[*address] = ++last_buffer_id;
    return success;
}

Result cuMemFreeHost(void* address) {
    const auto lock = enter_context();
    require(host_buffer_ids.erase(address) == 1, "a host buffer that exists");
    --totals.host_buffers;
    std::free(address);
    return success;
}

Result cuMemAlloc_v2(Pointer* address, std::size_t size) {
    return allocate_in_context(address, size, false);
}

Result cuMemAllocManaged(Pointer* address, std::size_t size, unsigned flags) {
    return flags == attach_globally ? allocate_in_context(address, size, true) : invalid_value;
}

Result cuMemFree_v2(Pointer address) {
    const auto lock = enter_context();
    weft::test::stand_in::free(reinterpret_cast<void*>(address));
    return success;
}

Result cuMemcpyAsync(Pointer to, Pointer from, std::size_t size, StreamHandle stream) {
    return enqueue(stream, {{.device = from}, {.device = to}, size, 1});
}

Result cuMemcpy2DAsync_v2(const RowsCopy* rows, StreamHandle stream) {
    for (const Plane& side : {rows->from, rows->to})
        if (side.kind != MemoryKind::unified || side.pitch < rows->width || side.pitch >> 31 != 0)
            return invalid_value;
    return enqueue(stream, *rows);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming)
