#include "transports/verbs/ud.hpp"

namespace weft::verbs {

namespace {

std::size_t payload_within(ibv_mtu mtu) noexcept {
    // A link cuts up what the smallest MTU can't hold.
    return std::max(bytes_in(mtu) - sizeof(DatagramHeader) - Frame::overhead,
                    uct::least_max_payload);
}

class UdChannel final : public VerbsChannel {
public:
    UdChannel(VerbsPort& port, const PortAddress& remote) : VerbsChannel(port, remote) {
        attributes_.max_payload = payload_within(port.device.path_mtu(remote));
        attributes_.least_fragment = attributes_.max_payload;
    }

private:
    void on_linked() noexcept override { open(); }

    Parcel* make_room(std::size_t size) noexcept override {
        return link_.has_room() ? Parcel::make(size) : nullptr;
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
};

class UdCarrier final : public Carrier {
public:
    explicit UdCarrier(VerbsPort& port) noexcept : port_(port) {}

    std::unique_ptr<VerbsChannel> make_channel(const PortAddress& remote) override {
        return std::make_unique<UdChannel>(port_, remote);
    }

private:
    VerbsPort& port_;
};

} // namespace

PortShape ud_shape(const Device& device) {
    const auto mtu = static_cast<ibv_mtu>(device.address().mtu);
    const std::size_t most = std::min(device.limits().max_qp_wr, device.limits().max_cqe / 2);
    return {.attributes = {.transport = "ud",
                           .device = device.name(),
                           .dials = true,
                           .latency = 2e-6,
                           .bandwidth = device.address().megabits * 1e6 / 8,
                           .max_payload = payload_within(mtu),
                           .least_fragment = payload_within(mtu),
                           .buffers = true,
                           .acknowledges = true},
            .datagram_size = bytes_in(mtu),
            .depths = {std::min<std::size_t>(128, most),
                       std::min<std::size_t>(device.settings().receive_buffers, most)},
            .make_carrier = [](VerbsPort& port) { return std::make_unique<UdCarrier>(port); }};
}

} // namespace weft::verbs
