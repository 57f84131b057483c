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
    return std::move(writer).finish(address_format, ports);
}

Address Address::unpack(const void* packed) {
    envelope::Reader reader(address_format, packed);
    return {reader.value<std::uint64_t>(), reader.text(), reader.parts()};
}

// An address is read without a length, so all that it could claim must be there.
Address Address::unpack(ucs::Bytes packed) {
    std::array<std::byte, max_size> padded{};
    std::ranges::copy(packed.first(std::min(packed.size(), padded.size())), padded.begin());
    return unpack(padded.data());
}

} // namespace weft::ucp
