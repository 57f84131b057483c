#include "ucp/address.hpp"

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

} // namespace weft::ucp
