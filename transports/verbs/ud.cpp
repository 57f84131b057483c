#include "transports/verbs/ud.hpp"

#include "ucs/pool.hpp"

namespace weft::verbs {

namespace {

std::size_t payload_within(ibv_mtu mtu) noexcept {
    // A link cuts up what the smallest MTU can't hold.
    return std::max(bytes_in(mtu) - sizeof(DatagramHeader) - Frame::overhead,
                    uct::least_max_payload);
}

/// Room for the datagrams that a port's links keep until they are acknowledged. Past a bound, they
/// come from the heap.
class RetransmitPool final : public Buffer::Pool {
public:
    explicit RetransmitPool(std::size_t size)
        : size_(size), blocks_(frame_offset + size, {16, 256}) {}

    Buffer* make(std::size_t size) noexcept {
        void* block = size <= size_ ? blocks_.get() : nullptr;
        return block != nullptr ? &buffer_in(block) : Buffer::make(size);
    }

    /// A spare buffer has room for a `DatagramHeader` before its data.
    bool has_spare() const noexcept { return blocks_.has_spare(); }
    Buffer& take_spare() noexcept { return buffer_in(blocks_.get()); }

    void take_back(Buffer& buffer) noexcept override { blocks_.put(&buffer); }

private:
    static constexpr std::size_t frame_offset = sizeof(Buffer) + sizeof(DatagramHeader);

    Buffer& buffer_in(void* block) noexcept {
        auto* buffer = new (block) Buffer;
        buffer->data = static_cast<std::byte*>(block) + frame_offset;
        buffer->pool = this;
        return *buffer;
    }

    std::size_t size_;
    ucs::Pool blocks_;
};

/// A channel whose link carries everything. `commit` and `send` skip the backlog for a message that
/// fits one datagram.
class UdChannel final : public VerbsChannel {
public:
    UdChannel(VerbsPort& port, RetransmitPool& pool, const PortAddress& remote)
        : VerbsChannel(port, remote), pool_(pool) {
        attributes_.max_payload = payload_within(port.device.path_mtu(remote));
        attributes_.least_fragment = attributes_.max_payload;
    }

    [[gnu::flatten]] void commit(uct::Kind kind, std::size_t header_size,
                                 std::size_t payload_size) noexcept override {
        const bool more_follows = take_more_follows();
        PortLock lock(port_.mutex);
        if (may_send() && link_.fits(Frame::overhead + payload_size)) [[likely]] {
            fabric::lay_out(*reserved_, next_frame(kind, header_size), payload_size);
            return push(*reserved_, more_follows);
        }
        lock.unlock();
        Channel::commit(kind, header_size, payload_size);
    }

    // A short message goes inline from the buffer that the link keeps.
    [[gnu::flatten]] bool send(uct::Kind kind, std::uint64_t header,
                               ucs::Bytes payload) noexcept override {
        const std::size_t size =
            sizeof(DatagramHeader) + Frame::size_for(sizeof header, payload.size());
        UdQueuePair& datagrams = port().datagrams;
        ucs::SpinLock& mutex = port_.mutex;
        if (!mutex.try_lock()) [[unlikely]]
            return send_staged(kind, header, payload);
        if (!datagrams.can_send_inline(size) || !link_.is_clear() || !pool_.has_spare() ||
            !take_quota()) [[unlikely]] {
            mutex.unlock();
            return send_staged(kind, header, payload);
        }
        Buffer& frame = pool_.take_spare();
        std::byte* const start = frame.data - sizeof(DatagramHeader);
        fabric::fill<ucs::copy_short>(frame, next_frame(kind, sizeof header), header, payload);
        if (!link_.has_timer())
            port_.schedule(*this);
        new (start) DatagramHeader{remote_id(), link_.push_transmitted(frame)};
        datagrams.send_inline(destination(), {start, size});
        if (fabric::Link::must_time(frame)) [[unlikely]]
            frame.sent_at = ucs::now();
        port_.note_activity();
        port_.mutex.unlock();
        return true;
    }

private:
    [[gnu::noinline, gnu::flatten]] bool send_staged(uct::Kind kind, std::uint64_t header,
                                                     ucs::Bytes payload) noexcept {
        const std::size_t size = Frame::size_for(sizeof header, payload.size());
        PortLock lock(port_.mutex);
        Buffer* frame = may_send() && link_.fits(size) ? make_room(size) : nullptr;
        if (frame == nullptr) [[unlikely]] {
            lock.unlock();
            return Channel::send(kind, header, payload);
        }
        fabric::fill(*frame, next_frame(kind, sizeof header), header, payload);
        push(*frame, take_more_follows());
        grant_quota(Frame::window);
        return true;
    }

    void push(Buffer& frame, bool more_follows) noexcept {
        revoke_quota();
        count_as_sent();
        post(frame);
        port_.schedule_at(*this, link_.serve(port().now()));
        if (!more_follows || !port().may_defer(port().datagrams.staged()))
            port().datagrams.flush();
        port_.note_activity();
    }

    Buffer* make_room(std::size_t size) noexcept override {
        return link_.has_room() ? pool_.make(size) : nullptr;
    }

    RetransmitPool& pool_;
};

class UdResources final : public Resources {
public:
    explicit UdResources(VerbsPort& port) : port_(port), pool_(port.config.datagram_size) {}

    std::unique_ptr<VerbsChannel> make_channel(const PortAddress& remote) override {
        return std::make_unique<UdChannel>(port_, pool_, remote);
    }

private:
    VerbsPort& port_;
    RetransmitPool pool_;
};

} // namespace

PortConfig ud_config(const Device& device) {
    const auto mtu = static_cast<ibv_mtu>(device.address().mtu);
    const std::size_t most = std::min(device.limits().max_qp_wr, device.limits().max_cqe / 2);
    return {.attributes = {.transport = "ud",
                           .device = device.name(),
                           .ucx_name = "ud_verbs",
                           .setup = uct::Setup::device_handshake,
                           .latency = 2e-6,
                           .bandwidth = device.address().megabits * 1e6 / 8,
                           .max_payload = payload_within(mtu),
                           .least_fragment = payload_within(mtu),
                           .durability = uct::Durability::when_acknowledged},
            .datagram_size = bytes_in(mtu),
            .depths = {std::min<std::size_t>(128, most),
                       std::min<std::size_t>(device.settings().receive_buffers, most)},
            .make_resources = [](VerbsPort& port) { return std::make_unique<UdResources>(port); }};
}

} // namespace weft::verbs
