#pragma once

#include "transports/ofi/fabric.hpp"

#include <rdma/fi_endpoint.h>

#include <unordered_map>

namespace weft::ofi {

/// The base of whatever is posted. The provider may use it until the completion.
struct Posted {
    fi_context2 scratch;
};

/// Memory that the provider knows of, for as long as this lives.
struct Pin final : uct::Pin {
    /// What a peer gives the provider, for one of its bytes.
    std::uint64_t remote_address(const void* byte) const noexcept {
        return ucs::address_of(byte) - origin;
    }

    Handle<fid_mr> region;
    void* descriptor = nullptr;
    std::uint64_t key = 0;
    std::uint64_t origin = 0;
};

using SharedPin = std::shared_ptr<Pin>;

/// A reliable datagram endpoint, with its completion queue and its address vector. One thread uses
/// it at a time.
class Endpoint final : private uct::CachingPinner {
public:
    enum class Role {
        port,   ///< sends and receives, and is the target of peers' copies
        copier, ///< only reads and writes; an operation without `FI_COMPLETION` gets none
        own,    ///< reads and writes its own memory
    };

    /// A completion, or with `error` a failure. A failure may come without a context.
    struct Event {
        void* context;
        std::size_t size;
        int error;
    };

    /// A wait descriptor slows each message, so it has one only if `to_sleep_on`. Throws
    /// `ucs::Error` or `std::bad_alloc`.
    Endpoint(const Fabric& fabric, Role role, bool to_sleep_on = false);
    ~Endpoint();

    /// Discards all that is posted, and has `unpin` drop every pin that was made with it. Those go
    /// first where they are bound to it, and otherwise last. Nothing else may be called after this.
    template <class Unpin>
    void stop(Unpin&& unpin) noexcept {
        if (!fabric_.demands(FI_MR_ENDPOINT))
            endpoint_.reset();
        unpin();
        forget_all();
        endpoint_.reset();
    }

    fid_ep* get() const noexcept { return endpoint_.get(); }
    const std::string& name() const noexcept { return name_; }

    /// Whether a read of a closed exposed buffer leaves its owner unharmed. Any thread may ask.
    bool has_safe_reads() const noexcept { return has_safe_reads_; }

    /// It counts every write that succeeds. Null if there is none.
    fid_cntr* write_counter() const noexcept { return counter_.get(); }

    /// A name stays in the address vector for good: removing one is undefined while the provider
    /// has anything for it, which an injected message never tells. Throws like the constructor.
    fi_addr_t resolve(const std::string& name);

    /// Makes progress, and calls `handle` with a bounded number of events. Gives that number.
    template <class Handler>
    std::size_t poll(Handler&& handle) noexcept {
        std::array<fi_cq_msg_entry, events_per_poll> entries;
        const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
        if (count == -FI_EAVAIL) [[unlikely]]
            return handle(take_failure()), 1;
        for (ssize_t i = 0; i < count; ++i)
            handle(Event{entries[i].op_context, entries[i].len, 0});
        return std::max<ssize_t>(count, 0);
    }

    /// Readable when there is something to poll for, after `may_sleep` has said yes; -1 if the
    /// provider has no such descriptor.
    int wait_fd() const noexcept { return wait_fd_; }
    bool may_sleep() const noexcept;

    /// Registers just these bytes, for these `FI_` operations. Throws like the constructor.
    SharedPin pin_exactly(std::span<std::byte> bytes, std::uint64_t access);

    /// The same for one transfer, from the cache if registering is slow and no peer gets the
    /// key; then it covers whole pages, for reading and writing. Null on failure.
    SharedPin pin_for_transfer(std::span<std::byte> bytes, std::uint64_t access) noexcept;

    /// Lets go of what has been unmapped, and of failures that belong to no request.
    void keep_up() noexcept;

private:
    static constexpr std::size_t events_per_poll = 16;

    void open_completions(fi_wait_obj wait);
    void find_wait_fd() noexcept;
    void add_counter() noexcept;
    void add_event_queue();
    Event take_failure() noexcept;
    int register_memory(std::span<std::byte> bytes, std::uint64_t access, Pin& pin) noexcept;
    std::shared_ptr<uct::Pin> pin(uct::Pages pages) noexcept override;

    const Fabric& fabric_;
    Handle<fid_av> addresses_;
    Handle<fid_cq> completions_;
    Handle<fid_cntr> counter_;
    Handle<fid_eq> events_;
    Handle<fid_ep> endpoint_;
    bool has_safe_reads_ = false;
    int wait_fd_ = -1;
    std::string name_;
    std::unordered_map<std::string, fi_addr_t> resolved_;
};

} // namespace weft::ofi
