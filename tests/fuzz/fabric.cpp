// Any frames arrive on a channel of the libfabric transport.

#include "tests/fuzz/input.hpp"
#include "transports/ofi/port.hpp"
#include "uct/inventory.hpp"

namespace weft::fuzz {

namespace {

class Owner final : public uct::Receiver {
public:
    bool on_message(uct::Channel& /*from*/, const uct::Message& message) noexcept override {
        insist(message.header.size() <= uct::max_header, "a header within the limit");
        touch(message.header);
        touch(message.payload);
        return true;
    }

    void on_failure(uct::Channel& lost, uct::Status /*status*/) noexcept override {
        if (&lost == channel)
            channel = nullptr;
    }

    ofi::OfiChannel* channel = nullptr;
};

// They last as long as the process.
struct Ports {
    static uct::Inventory take_inventory() {
        ucs::config::Source source = on_loopback("ofi");
        source.set("OFI_PROVIDER", "tcp");
        return uct::take_inventory(source);
    }

    uct::Inventory inventory = take_inventory();
    Owner owner;
    Owner other_owner;
    std::unique_ptr<uct::Port> victim = inventory.domains.at(0)->open_port(owner, {});
    std::unique_ptr<uct::Port> other = inventory.domains.at(0)->open_port(other_owner, {});
}* ports = nullptr;

template <class Condition>
void poll_until(Condition&& condition) {
    while (!condition()) {
        ports->victim->progress();
        ports->other->progress();
    }
}

std::vector<std::byte> make_frame(Input& input, std::uint16_t& sequence) {
    static constexpr std::array<std::uint64_t, 3> likely{0, 1UL << 32, UINT64_MAX};
    const auto near = [&](unsigned count) {
        return static_cast<std::uint16_t>(input.below(8) == 7 ? input.word(likely) : count);
    };
    const fabric::Frame frame{
        .note = std::bit_cast<std::uint32_t>(fabric::Sequence{near(sequence), near(0)}),
        .delivered = near(0),
        .kind = input.ConsumeIntegral<uct::Kind>(),
        .header_size = static_cast<std::uint8_t>(near(input.below(7) * 4))};
    sequence += fabric::Sequence::numbers(frame) ? 1 : 0;
    std::vector<std::byte> bytes(ucs::bytes_of(frame).begin(), ucs::bytes_of(frame).end());
    for (std::size_t words = input.below(10); words > 0; --words) {
        const std::uint64_t word = input.word(likely);
        bytes.insert(bytes.end(), ucs::bytes_of(word).begin(), ucs::bytes_of(word).end());
    }
    return bytes;
}

} // namespace

void set_up() {
    insist_on_isolation();
    ports = new Ports;
}

void fuzz(Input& input) {
    auto& port = static_cast<ofi::OfiPort&>(*ports->victim);
    ofi::OfiChannel*& channel = ports->owner.channel;
    channel = &static_cast<ofi::OfiChannel&>(port.connect(ports->other->address()));
    channel->send(0, 0, {});
    poll_until([&] { return channel == nullptr || !uct::is_connecting(*channel); });

    std::uint16_t sequence = 0;
    for (int i = 0; i < 200 && channel != nullptr && !input.empty(); ++i) {
        if (const ofi::PortLock lock(port.mutex); !channel->has_ended())
            channel->on_frame(*fabric::Buffer::copy_of(make_frame(input, sequence)));
        if (input.ConsumeBool())
            port.progress();
    }
    if (const ofi::PortLock lock(port.mutex); channel != nullptr && !channel->has_ended())
        channel->end(UCS_ERR_CANCELED);
    poll_until([&] { return channel == nullptr; });
}

} // namespace weft::fuzz
