#include "ucp/wire/address.hpp"

#include <algorithm>

namespace weft::ucp {

namespace {
constexpr envelope::Format address_format{
    {'W', 'E', 'F', 'T'}, Address::version, Address::max_size, "worker address"};
} // namespace

std::vector<std::byte> Address::pack() const {
    envelope::Writer writer;
    writer.value(worker);
    writer.text(name);
    // Only a worker with a choice of adapters spends bytes on placements.
    const bool is_placed =
        std::ranges::any_of(ports, [](const Port& port) { return port.placement != Placement{}; });
    writer.value(static_cast<std::uint8_t>(is_placed ? ports.size() : 0));
    std::vector<envelope::Part> parts;
    for (const Port& port : ports) {
        if (is_placed)
            writer.value(port.placement);
        parts.push_back({port.transport, port.bytes});
    }
    return std::move(writer).finish(address_format, parts);
}

Address Address::unpack(const void* packed) {
    envelope::Reader reader(address_format, packed);
    Address address{reader.value<std::uint64_t>(), reader.text(), {}};
    std::vector<Placement> placements(reader.value<std::uint8_t>());
    for (Placement& placement : placements)
        placement = reader.value<Placement>();
    std::vector<envelope::Part> parts = reader.parts();
    placements.resize(parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i)
        address.ports.push_back(
            {std::move(parts[i].transport), std::move(parts[i].bytes), placements[i]});
    return address;
}

unsigned Address::count_adapters(std::string_view transport) const noexcept {
    return static_cast<unsigned>(std::ranges::count_if(ports, [&](const Port& port) {
        return port.transport == transport && port.placement.number != 0;
    }));
}

// An address is read without a length, so all that it could claim must be there.
Address Address::unpack(ucs::Bytes packed) {
    std::array<std::byte, max_size> padded{};
    std::ranges::copy(packed.first(std::min(packed.size(), padded.size())), padded.begin());
    return unpack(padded.data());
}

} // namespace weft::ucp
