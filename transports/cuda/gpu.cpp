#include "transports/cuda/gpu.hpp"

#include "ucs/clock.hpp"
#include "ucs/log.hpp"

#include <climits>
#include <thread>

namespace weft::cuda {

namespace {

const char* text_of(const Calls& calls, Result result) noexcept {
    const char* text = nullptr;
    return calls.error_text(result, &text) == success ? text : "unknown error";
}

/// Keeps a device's primary context alive.
class PrimaryContext {
public:
    PrimaryContext(const Calls& driver, DeviceHandle device) : calls(driver), device_(device) {
        check(calls, "cuDevicePrimaryCtxRetain", calls.retain_context(&context_, device));
    }
    ~PrimaryContext() { calls.release_context(device_); }
    PrimaryContext(const PrimaryContext&) = delete;
    PrimaryContext& operator=(const PrimaryContext&) = delete;

    /// Makes a call with this as the thread's context.
    template <class Call>
    Result run(Call&& call) const noexcept {
        if (const Result pushed = calls.push_context(context_); pushed != success)
            return pushed;
        const Result result = call();
        ContextHandle popped = nullptr;
        calls.pop_context(&popped);
        return result;
    }

    const Calls& calls;

private:
    DeviceHandle device_;
    ContextHandle context_ = nullptr;
};

/// Waits for what is left of a `cudaMemcpy` that has returned. That is a DMA from the driver's own
/// buffer, so a stream that stays busy for longer runs a kernel, which may await a message.
void await_default_streams(const Calls& calls) noexcept {
    const ucs::Time deadline = ucs::now() + std::chrono::milliseconds(100);
    for (const std::uintptr_t stream : default_streams)
        while (calls.query_stream(reinterpret_cast<StreamHandle>(stream)) == not_ready &&
               ucs::now() < deadline)
            std::this_thread::yield();
}

/// Makes the program's synchronous copies and fills of an allocation end before they return, and
/// waits for those that have returned already. It needs a current context.
void synchronize_memory_operations(const Calls& calls, Pointer address) noexcept {
    MemoryKind kind = MemoryKind::unknown;
    unsigned on = 0;
    std::array asked{Attribute::memory_type, Attribute::sync_memops};
    std::array<void*, asked.size()> answers{&kind, &on};
    if (calls.attributes(asked.size(), asked.data(), answers.data(), address) != success ||
        kind == MemoryKind::unknown || on != 0)
        return;
    on = 1;
    if (calls.set_attribute(&on, Attribute::sync_memops, address) == success)
        return;
    // Memory from `cuMemMap` or a pool refuses the attribute. The context's flag covers it, but
    // only for later operations.
    unsigned flags = 0;
    if (calls.context_flags(&flags) != success || (flags & context_sync_memops) != 0)
        return;
    if (calls.set_context_flags != nullptr)
        calls.set_context_flags(flags | context_sync_memops);
    await_default_streams(calls);
}

/// Its stream waits for no other, because a kernel may be waiting for the message that it carries.
class GpuStage final : public uct::Stage {
public:
    GpuStage(const Calls& calls, DeviceHandle device) : context_(calls, device) {
        check(calls, "cuMemHostAlloc",
              context_.run([&] { return calls.allocate_host(&bytes_, size, 0); }));
        const Result created =
            context_.run([&] { return calls.create_stream(&stream_, stream_non_blocking); });
        if (created != success)
            context_.run([&] { return calls.free_host(bytes_); });
        check(calls, "cuStreamCreate", created);
        id_ = buffer_id();
    }

    ~GpuStage() override {
        if (buffer_id() != id_)
            return;
        context_.run([&] {
            context_.calls.destroy_stream(stream_);
            return context_.calls.free_host(bytes_);
        });
    }
    GpuStage(const GpuStage&) = delete;
    GpuStage& operator=(const GpuStage&) = delete;

    bool is_usable() const noexcept override { return buffer_id() == id_; }
    std::byte* bytes() const noexcept override { return static_cast<std::byte*>(bytes_); }

    void await_program_copies(const void* address) noexcept override {
        context_.run([&] {
            synchronize_memory_operations(context_.calls, ucs::address_of(address));
            return success;
        });
    }

    uct::Status start(uct::Direction direction, const ucs::Rows& rows,
                      std::size_t offset) noexcept override {
        return report(context_.run([&] { return copy(direction, rows, bytes() + offset); }));
    }

    uct::Status wait() noexcept override {
        return report(context_.run([&] { return context_.calls.synchronize(stream_); }));
    }

private:
    /// Of whatever is at the buffer's address now, or zero. The driver uses no id twice.
    unsigned long long buffer_id() const noexcept {
        unsigned long long id = 0;
        Attribute asked = Attribute::buffer_id;
        void* answer = &id;
        context_.run(
            [&] { return context_.calls.attributes(1, &asked, &answer, ucs::address_of(bytes_)); });
        return id;
    }

    // The driver finds out where each address is, so an IOV list may have pieces anywhere.
    Result copy(uct::Direction direction, const ucs::Rows& rows,
                const std::byte* packed) const noexcept {
        const bool reads = direction == uct::Direction::read;
        const auto pitch = static_cast<std::size_t>(rows.pitch);
        if (rows.count > 1 && pitch >= rows.width && pitch <= INT_MAX) {
            const Plane there{
                .kind = MemoryKind::unified, .device = ucs::address_of(rows.first), .pitch = pitch};
            const Plane here{.kind = MemoryKind::unified,
                             .device = ucs::address_of(packed),
                             .pitch = rows.width};
            const RowsCopy all{reads ? there : here, reads ? here : there, rows.width, rows.count};
            return context_.calls.copy_rows(&all, stream_);
        }
        Result result = success;
        for (std::size_t i = 0; i < rows.count && result == success; ++i) {
            const Pointer there = ucs::address_of(rows[i]);
            const Pointer here = ucs::address_of(packed + i * rows.width);
            result = context_.calls.copy(reads ? here : there, reads ? there : here, rows.width,
                                         stream_);
        }
        return result;
    }

    uct::Status report(Result result) const noexcept {
        if (result == success)
            return UCS_OK;
        WEFT_LOG(error,
                 "copying between the host and a GPU failed: {}; check that the buffer is "
                 "allocated and large enough, and that no kernel has failed",
                 text_of(context_.calls, result));
        return UCS_ERR_IO_ERROR;
    }

    PrimaryContext context_;
    void* bytes_ = nullptr;
    unsigned long long id_ = 0;
    StreamHandle stream_ = nullptr;
};

} // namespace

void check(const Calls& calls, const char* call, Result result) {
    if (result != success)
        throw ucs::Error(result == out_of_memory ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR,
                         "{} failed: {}; check the GPU with nvidia-smi", call,
                         text_of(calls, result));
}

std::shared_ptr<void> Gpu::allocate(std::size_t length, ucs_memory_type_t type) {
    const auto context = std::make_shared<PrimaryContext>(calls_, device_);
    Pointer address = 0;
    check(calls_, "allocating GPU memory", context->run([&] {
        return type == UCS_MEMORY_TYPE_CUDA_MANAGED
                   ? calls_.allocate_managed(&address, length, attach_globally)
                   : calls_.allocate(&address, length);
    }));
    return {reinterpret_cast<void*>(address), [context](void* memory) {
                context->run([&] { return context->calls.free(ucs::address_of(memory)); });
            }};
}

std::unique_ptr<uct::Stage> Gpu::make_stage() {
    return std::make_unique<GpuStage>(calls_, device_);
}

} // namespace weft::cuda
