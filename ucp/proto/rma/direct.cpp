#include "ucp/proto/rma/direct.hpp"

#include "ucp/core/exposure.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/datatype/strided.hpp"
#include "ucp/proto/rma/by_messages.hpp"
#include "ucp/proto/rma/fence.hpp"
#include "ucp/proto/rma/recallable.hpp"

namespace weft::ucp::rma {

namespace {

/// Copies all of `data` to or from a layout that starts at `there`.
Status copy_layout(const Layout& layout, std::byte* there, Cursor& data, bool put) noexcept {
    if (data.is_plain_with_room(data.length())) {
        const std::span here(static_cast<std::byte*>(data.region().base), data.length());
        put ? layout.unpack(there, 0, here) : layout.pack(there, 0, here);
        return UCS_OK;
    }
    std::array<std::byte, 8 * ucs::KiB> between;
    Status status = UCS_OK;
    while (data.remaining() != 0 && status == UCS_OK) {
        const std::size_t offset = data.offset();
        const std::span part(between.data(), std::min(between.size(), data.remaining()));
        if (!put) {
            layout.pack(there, offset, part);
            status = data.unpack(part);
        } else if (const std::size_t size = data.pack(part.data(), part.size()); size != 0) {
            layout.unpack(there, offset, part.first(size));
        } else {
            status = data.explain_failure();
        }
    }
    return status;
}

class Direct final : public Access, public Posted<Direct> {
public:
    explicit Direct(const Description& what) noexcept : Access(what) {}

    void start(const RemoteKey& key) noexcept {
        if (!key.memory.is_open())
            finish(refuse_closed(what().name(), peer()));
        else if (key.memory.mapped != nullptr)
            finish(access_mapped(key));
        else
            start_copy();
    }

    /// Waits in the queue of messages. Later direct accesses wait behind it in turn.
    void wait_behind_fence(const RemoteKey& key) noexcept {
        key.retain();
        held_key_ = &key;
        is_waiting_ = true;
        ++state_of(peer()).fence_waiters;
        peer().queues.push_message(request());
    }

    void on_completion(Status status) noexcept {
        if (status == UCS_OK) {
            peer().lane.paths.count_bulk(peer().lane.channel(), data().length());
            return finish(UCS_OK);
        }
        release_own(status);
        Request& own = request();
        own.start<ByMessages>(what(), order());
        // Not in the queue of messages, where a fence that is waiting for this may be ahead.
        own.peer->queues.push_data(own);
    }

private:
    /// The fence that held it back has passed.
    bool advance() noexcept override {
        if (peer().ending())
            return false;
        stop_waiting();
        start(*held_key_);
        return true;
    }

    void release(Status status) noexcept override {
        release_own(status);
        Access::release(status);
    }

    bool survives_loss_of(uct::Channel& channel) noexcept override {
        return !is_posted_on(channel);
    }

    void stop_waiting() noexcept {
        if (std::exchange(is_waiting_, false))
            --state_of(peer()).fence_waiters;
    }

    void release_own(Status status) noexcept {
        cancel_posted();
        exposure_.close(status);
        stop_waiting();
        if (held_key_ != nullptr)
            held_key_->release();
    }

    Status access_mapped(const RemoteKey& key) const noexcept {
        std::byte* there = key.local_address(what().address);
        Cursor& local = data();
        trace("mapped memory");
        peer().lane.traffic().add(1, what().is_atomic() ? what().atomic.size : local.length());
        if (what().is_atomic()) {
            const std::optional<std::uint64_t> before =
                key.extent.needs_device_for(what().atomic.size)
                    ? peer().worker().context().memory().apply_by_device(key.region, what().atomic,
                                                                         what().address)
                    : what().atomic.apply(there);
            return before ? local.unpack(ucs::bytes_of(*before).first(local.length()))
                          : UCS_ERR_IO_ERROR;
        }
        if (what().remote_type != nullptr)
            return copy_layout(what().remote_type->layout, there, local, what().is_put());
        if (what().is_listed)
            return copy_list(key);
        if (what().is_get())
            return local.unpack({there, local.length()});
        while (local.remaining() != 0)
            if (local.pack(there + local.offset(), local.remaining()) == 0)
                return local.explain_failure();
        return UCS_OK;
    }

    Status copy_list(const RemoteKey& key) const noexcept {
        uct::Slice{remote_list(), 0, data().length()}.for_each_run(
            [&](std::span<std::byte> run, std::size_t /*at*/) {
                std::byte* there = key.local_address(ucs::address_of(run.data()));
                return what().is_put() ? data().pack(there, run.size()) != 0
                                       : data().unpack({there, run.size()}) == UCS_OK;
            });
        return UCS_OK;
    }

    void start_copy() noexcept {
        uct::Channel& channel = peer().lane.channel();
        uct::RemoteAccess& access = *channel.remote_access();
        const uct::Region& local = data().region();
        trace(channel.attributes().bulk);
        request().leave_queue();
        loosen(Order::unordered);

        const bool shared = !what().is_listed &&
                            local.length >= uct::Assistance::least_shared_transfer &&
                            request().attachment.plan->assist && !local.is_scattered() &&
                            !peer().worker().crowded() && exposure_.open(channel, local);
        const Status status =
            what().is_listed ? access.transfer_list(what().direction(), local, remote_list(), *this)
            : shared ? access.assistance()->lead_transfer(what().direction(), local, what().address,
                                                          exposure_.buffer(), *this)
                     : access.transfer(what().direction(), local, what().address, {}, *this);
        if (local.length <= max_recallable && state_of(peer()).recall)
            state_of(peer()).owes_poll = true;
        if (!note_result(channel, status))
            return on_completion(status);
        // This only offers the target some of the work, so it is not worth queueing.
        if (shared)
            peer().lane.try_send(wire::Share{what().region, what().address, local.length,
                                             what().is_put() ? 1U : 0U, exposure_.buffer()});
    }

    const RemoteKey* held_key_ = nullptr; ///< referenced, if it has had to wait
    Exposure exposure_;                   ///< of the local buffer, if the target may assist
    bool is_waiting_ = false;             ///< It counts among `PeerState::fence_waiters`.
};

bool can_copy(const Request& request, const Description& what, const RemoteKey& key) noexcept {
    if (key.peer_id != request.peer->id() || key.memory.state == nullptr || what.is_atomic() ||
        what.remote_type != nullptr || request.data.is_packed() || !request.attachment.plan->bulk)
        return false;
    const uct::RemoteAccess* access = request.peer->lane.channel().remote_access();
    return access != nullptr && access->usable();
}

} // namespace

// Only a region's own context can have its device do an atomic inside the call.
bool is_mapped(const Peer& peer, const RemoteKey& key, const Description& what) noexcept {
    return key.peer_id == peer.id() && key.memory.mapped != nullptr &&
           (!what.is_atomic() || !key.extent.needs_device_for(what.atomic.size) ||
            peer.id() == peer.worker().id());
}

bool start_direct(Request& request, const Description& what, const RemoteKey& key) noexcept {
    Peer& peer = *request.peer;
    const bool mapped = is_mapped(peer, key, what);
    if (!mapped && !can_copy(request, what, key))
        return false;
    if (!mapped && start_recallable(request, what, key))
        return true;
    if (!mapped || state_of(peer).fenced)
        settle_recallable(peer);
    auto& direct = request.start<Direct>(what);
    resolve_fence(request);
    if (is_unfenced(peer))
        direct.start(key);
    else
        direct.wait_behind_fence(key);
    return true;
}

} // namespace weft::ucp::rma
