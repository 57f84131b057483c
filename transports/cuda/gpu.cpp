#include "transports/cuda/gpu.hpp"

#include "ucs/log.hpp"

#include <climits>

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

/// Its stream waits for the default one. A `cudaMemcpy` from pageable memory may return before its
/// bytes have arrived, and programs send them next.
class GpuStage final : public uct::Stage {
public:
    GpuStage(const Calls& calls, DeviceHandle device) : context_(calls, device) {
        check(calls, "cuMemHostAlloc",
              context_.run([&] { return calls.allocate_host(&bytes_, size, 0); }));
        const Result created = context_.run([&] { return calls.create_stream(&stream_, 0); });
        if (created != success)
            context_.run([&] { return calls.free_host(bytes_); });
        check(calls, "cuStreamCreate", created);
    }

    ~GpuStage() override {
        context_.run([&] {
            context_.calls.destroy_stream(stream_);
            return context_.calls.free_host(bytes_);
        });
    }
    GpuStage(const GpuStage&) = delete;
    GpuStage& operator=(const GpuStage&) = delete;

    std::byte* bytes() const noexcept override { return static_cast<std::byte*>(bytes_); }

    uct::Status start(uct::Direction direction, const ucs::Rows& rows,
                      std::size_t offset) noexcept override {
        return report(context_.run([&] { return copy(direction, rows, bytes() + offset); }));
    }

    uct::Status wait() noexcept override {
        return report(context_.run([&] { return context_.calls.synchronize(stream_); }));
    }

private:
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
