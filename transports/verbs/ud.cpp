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
class Store final : public Parcel::Home {
public:
    explicit Store(std::size_t size) : size_(size), blocks_(sizeof(Parcel) + size, {16, 256}) {}

    Parcel* make(std::size_t size) noexcept {
        void* block = size <= size_ ? blocks_.get() : nullptr;
        if (block == nullptr) [[unlikely]]
            return Parcel::make(size);
        auto* parcel = new (block) Parcel;
        parcel->data = static_cast<std::byte*>(block) + sizeof(Parcel);
        parcel->home = this;
        return parcel;
    }

    void take_back(Parcel& parcel) noexcept override { blocks_.put(&parcel); }

private:
    std::size_t size_;
    ucs::Pool blocks_;
};

class UdChannel final : public VerbsChannel {
public:
    UdChannel(VerbsPort& port, Store& store, const PortAddress& remote)
        : VerbsChannel(port, remote), store_(store) {
        attributes_.max_payload = payload_within(port.device.path_mtu(remote));
        attributes_.least_fragment = attributes_.max_payload;
    }

    [[gnu::flatten]] void commit(uct::Kind kind, std::size_t header_size,
                                 std::size_t payload_size) noexcept override {
        PortLock lock(port_.mutex);
        if (may_send() && link_.fits(Frame::overhead + payload_size)) [[likely]]
            return push(*reserved_, kind, header_size, payload_size);
        lock.unlock();
        VerbsChannel::commit(kind, header_size, payload_size);
    }

    [[gnu::flatten]] bool send(uct::Kind kind, std::uint64_t header,
                               ucs::Bytes payload) noexcept override {
        const std::size_t size = sizeof(Frame) + sizeof header + payload.size();
        PortLock lock(port_.mutex);
        Parcel* frame = may_send() && link_.fits(size) ? make_room(size) : nullptr;
        if (frame == nullptr) [[unlikely]] {
            lock.unlock();
            return VerbsChannel::send(kind, header, payload);
        }
        std::memcpy(frame->data + sizeof(Frame), &header, sizeof header);
        ucs::copy(frame->data + sizeof(Frame) + sizeof header, payload.data(), payload.size());
        push(*frame, kind, sizeof header, payload.size());
        return true;
    }

private:
    void push(Parcel& frame, uct::Kind kind, std::size_t header_size,
              std::size_t payload_size) noexcept {
        lay_out(frame, count_as_sent(kind, header_size), payload_size);
        carry(frame, true);
        port_.served(*this, link_.serve(ucs::now()), std::exchange(more_follows_, false));
    }

    void on_linked() noexcept override { open(); }

    Parcel* make_room(std::size_t size) noexcept override {
        return link_.has_room() ? store_.make(size) : nullptr;
    }

    bool carry(Parcel& frame, bool counted) noexcept override {
        if (!link_.push(frame, counted))
            return false;
        // Its sender is about to ask, and this spares the question a datagram of its own.
        if (guarded_ && counted)
            link_.hasten();
        return true;
    }

    std::uint32_t acknowledged() const noexcept override { return link_.acknowledged(); }
    void hasten() noexcept override { link_.hasten(); }

    Store& store_;
};

class UdCarrier final : public Carrier {
public:
    explicit UdCarrier(VerbsPort& port) : port_(port), store_(port.shape.datagram_size) {}

    std::unique_ptr<VerbsChannel> make_channel(const PortAddress& remote) override {
        return std::make_unique<UdChannel>(port_, store_, remote);
    }

private:
    VerbsPort& port_;
    Store store_;
};

} // namespace

PortShape ud_shape(const Device& device) {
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
            .make_carrier = [](VerbsPort& port) { return std::make_unique<UdCarrier>(port); }};
}

} // namespace weft::verbs
