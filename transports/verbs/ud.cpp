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
        : size_(size), blocks_(sizeof(Buffer) + size, {16, 256}) {}

    Buffer* make(std::size_t size) noexcept {
        void* block = size <= size_ ? blocks_.get() : nullptr;
        if (block == nullptr) [[unlikely]]
            return Buffer::make(size);
        auto* buffer = new (block) Buffer;
        buffer->data = static_cast<std::byte*>(block) + sizeof(Buffer);
        buffer->pool = this;
        return buffer;
    }

    void take_back(Buffer& buffer) noexcept override { blocks_.put(&buffer); }

private:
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
        if (may_send() && link_.fits(Frame::overhead + payload_size)) [[likely]]
            return push(*reserved_, next_frame(kind, header_size), payload_size, more_follows);
        lock.unlock();
        Channel::commit(kind, header_size, payload_size);
    }

    [[gnu::flatten]] bool send(uct::Kind kind, std::uint64_t header,
                               ucs::Bytes payload) noexcept override {
        const std::size_t size = Frame::size_for(sizeof header, payload.size());
        PortLock lock(port_.mutex);
        Buffer* buffer = may_send() && link_.fits(size) ? make_room(size) : nullptr;
        if (buffer == nullptr) [[unlikely]] {
            lock.unlock();
            return Channel::send(kind, header, payload);
        }
        std::memcpy(buffer->data + sizeof(Frame), &header, sizeof header);
        ucs::copy(buffer->data + sizeof(Frame) + sizeof header, payload.data(), payload.size());
        push(*buffer, next_frame(kind, sizeof header), payload.size(), take_more_follows());
        return true;
    }

private:
    void push(Buffer& buffer, const Frame& frame, std::size_t payload_size,
              bool more_follows) noexcept {
        fabric::lay_out(buffer, frame, payload_size);
        count_as_sent();
        post(buffer);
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
