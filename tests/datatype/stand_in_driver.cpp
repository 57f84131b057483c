#include "tests/datatype/stand_in_driver.hpp"

#include "tests/datatype/driver_calls.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

using namespace weft::cuda;
namespace driver = weft::test::driver;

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
constexpr std::size_t granularity = 2 << 20;

struct Allocation {
    std::vector<unsigned char> back_door;
    bool managed = false;
    bool refuses_sync_memops = false;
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
std::vector<std::function<void()>> kernels;  // launched, and not yet waited for
const unsigned char* awaited_byte = nullptr; // One of them runs until this is not zero.
unsigned context_flags = 0;
std::vector<LateCopy> late_copies;
std::set<StreamHandle> streams;
std::map<void*, unsigned long long> host_buffer_ids;
unsigned long long last_buffer_id = 0;
thread_local int pushed_contexts = 0;
thread_local bool has_set_context = false;

void require(bool condition, const char* what) {
    if (!condition) {
        std::fprintf(stderr, "the stand-in driver expected %s\n", what);
        std::abort();
    }
}

/// For the calls that only Weft makes. It must not rely on the program's context.
std::unique_lock<std::recursive_mutex> enter_context() {
    require(pushed_contexts > 0, "a current context");
    return std::unique_lock(mutex);
}

std::unique_lock<std::recursive_mutex> enter_any_context() {
    return has_set_context ? std::unique_lock(mutex) : enter_context();
}

bool kernel_runs() {
    return awaited_byte != nullptr && *awaited_byte == 0;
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

void finish_all_work() {
    require(!kernel_runs(), "no wait for a kernel that awaits a message");
    awaited_byte = nullptr;
    finish_late_copies();
    for (const auto& kernel : std::exchange(kernels, {}))
        kernel();
}

Pointer reserve_addresses(std::size_t size) {
    void* address = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(address != MAP_FAILED, "room for an allocation");
    return reinterpret_cast<Pointer>(address);
}

void add_allocation(Pointer address, std::size_t size, Allocation allocation) {
    allocation.back_door.resize(size, 0xa5);
    require(allocations.emplace(address, std::move(allocation)).second, "a free address");
    ++totals.allocations;
}

/// Returns its size.
std::size_t remove_allocation(Pointer address) {
    finish_all_work();
    const auto removed = allocations.extract(address);
    require(!removed.empty(), "an allocation to free");
    --totals.allocations;
    return removed.mapped().back_door.size();
}

Result allocate(Pointer* address, std::size_t size, Allocation allocation) {
    const auto lock = enter_any_context();
    if (size > std::size_t{1} << 36)
        return out_of_memory;
    *address = reserve_addresses(size);
    add_allocation(*address, size, std::move(allocation));
    return success;
}

} // namespace

extern const weft::test::stand_in::Hooks weft_stand_in_hooks;
const weft::test::stand_in::Hooks weft_stand_in_hooks{
    .fail_copies_after =
        [](long successes) {
            const std::lock_guard lock(mutex);
            copies_until_failure = successes;
        },
    .fail_lookups =
        [](bool failing) {
            const std::lock_guard lock(mutex);
            lookups_fail = failing;
        },
    .counts =
        [] {
            const std::lock_guard lock(mutex);
            const weft::test::stand_in::Counts now = totals;
            totals.busy_streams = 0;
            return now;
        },
};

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
    if (found->second.refuses_sync_memops)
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
    return pushed_contexts > 0 || has_set_context ? success : invalid_context;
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
        return kernel_runs() ? not_ready : success;
    require(reinterpret_cast<std::uintptr_t>(stream) == default_streams[1], "a default stream");
    const bool idle = late_copies.empty();
    finish_late_copies();
    return idle ? success : not_ready;
}

Result cuStreamSynchronize(StreamHandle stream) {
    const auto lock = enter_context();
    require(!stream->blocking || !kernel_runs(), "no wait behind a kernel that awaits a message");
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
    return allocate(address, size, {});
}

Result cuMemAllocManaged(Pointer* address, std::size_t size, unsigned flags) {
    return flags == attach_globally ? allocate(address, size, {.managed = true}) : invalid_value;
}

Result cuMemFree_v2(Pointer address) {
    const auto lock = enter_any_context();
    ::munmap(reinterpret_cast<void*>(address), remove_allocation(address));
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

// What only programs call.

Result cuDeviceGetCount(int* count) {
    const std::lock_guard lock(mutex);
    *count = 1;
    return initialized ? success : not_initialized;
}

Result cuCtxSetCurrent(ContextHandle context) {
    has_set_context = context != nullptr;
    return success;
}

Result cuCtxSynchronize() {
    const auto lock = enter_any_context();
    finish_all_work();
    return success;
}

Result cuDevicePrimaryCtxReset_v2(DeviceHandle /*device*/) {
    const std::lock_guard lock(mutex);
    for (OpaqueStream* stream : std::exchange(streams, {}))
        delete stream;
    for (const auto& [address, id] : std::exchange(host_buffer_ids, {}))
        std::free(address);
    totals.host_buffers = 0;
    context_flags = 0;
    return success;
}

Result cuMemcpy(Pointer to, Pointer from, std::size_t size) {
    const auto lock = enter_any_context();
    const auto* target = allocation_at(to);
    if (allocation_at(from) != nullptr || !kernels.empty())
        finish_all_work();
    const unsigned char* bytes = reach(from, size);
    late_copies.push_back({to, {bytes, bytes + size}});
    if (target == nullptr)
        finish_late_copies();
    else if (target->second.sync_memops || (context_flags & context_sync_memops) != 0)
        finish_late_copies(target);
    return success;
}

Result cuMemAllocAsync(Pointer* address, std::size_t size, StreamHandle /*stream*/) {
    return allocate(address, size, {.refuses_sync_memops = true});
}

Result cuMemFreeAsync(Pointer address, StreamHandle /*stream*/) {
    return cuMemFree_v2(address);
}

Result cuMemGetAllocationGranularity(std::size_t* unit, const driver::MemoryProperties* /*of*/,
                                     int /*option*/) {
    *unit = granularity;
    return success;
}

Result cuMemAddressReserve(Pointer* address, std::size_t size, std::size_t /*alignment*/,
                           Pointer /*hint*/, driver::Flags /*flags*/) {
    *address = reserve_addresses(size);
    return success;
}

Result cuMemAddressFree(Pointer address, std::size_t size) {
    return ::munmap(reinterpret_cast<void*>(address), size) == 0 ? success : invalid_value;
}

// A handle is just its size: the bytes come with the mapping.
Result cuMemCreate(driver::MemoryHandle* memory, std::size_t size,
                   const driver::MemoryProperties* /*properties*/, driver::Flags /*flags*/) {
    *memory = size;
    return size % granularity == 0 ? success : invalid_value;
}

Result cuMemRelease(driver::MemoryHandle /*memory*/) {
    return success;
}

Result cuMemMap(Pointer address, std::size_t size, std::size_t offset, driver::MemoryHandle memory,
                driver::Flags /*flags*/) {
    const std::lock_guard lock(mutex);
    require(offset == 0 && size == memory, "all of the memory to be mapped");
    add_allocation(address, size, {.refuses_sync_memops = true});
    return success;
}

Result cuMemSetAccess(Pointer address, std::size_t /*size*/, const driver::Access* /*access*/,
                      std::size_t /*count*/) {
    const std::lock_guard lock(mutex);
    return allocation_at(address) != nullptr ? success : invalid_value;
}

Result cuMemUnmap(Pointer address, std::size_t size) {
    const std::lock_guard lock(mutex);
    return remove_allocation(address) == size ? success : invalid_value;
}

// The two kernels of gpu.cpp are known by their names, which serve as their handles.
Result cuModuleLoadData(driver::ModuleHandle* module, const void* text) {
    *module = static_cast<driver::ModuleHandle>(const_cast<void*>(text));
    return success;
}

Result cuModuleGetFunction(driver::KernelHandle* kernel, driver::ModuleHandle /*module*/,
                           const char* name) {
    *kernel = reinterpret_cast<driver::KernelHandle>(const_cast<char*>(name));
    return success;
}

Result cuLaunchKernel(driver::KernelHandle kernel, unsigned, unsigned, unsigned, unsigned, unsigned,
                      unsigned, unsigned, StreamHandle /*stream*/, void** arguments,
                      void** /*extra*/) {
    const auto lock = enter_any_context();
    const Pointer address = *static_cast<Pointer*>(arguments[0]);
    if (std::string_view(reinterpret_cast<const char*>(kernel)) == "wait") {
        unsigned char* bytes = reach(address, 2);
        awaited_byte = bytes;
        kernels.emplace_back([bytes] { bytes[1] = bytes[0]; });
        return success;
    }
    const unsigned size = *static_cast<unsigned*>(arguments[1]);
    const unsigned value = *static_cast<unsigned*>(arguments[2]);
    kernels.emplace_back([bytes = reach(address, size), size, value] {
        std::for_each_n(bytes, size, [&](unsigned char& byte) { byte += value; });
    });
    return success;
}

} // extern "C"
// NOLINTEND(readability-identifier-naming)
