#include "ucp/memory/key.hpp"

namespace weft::ucp {

namespace {
constexpr envelope::Format key_format{
    {'W', 'K', 'E', 'Y'}, Key::version, Key::max_size, "remote key"};
} // namespace

std::vector<std::byte> Key::pack() const {
    envelope::Writer writer;
    writer.value(region);
    writer.value(extent);
    return std::move(writer).finish(key_format, parts);
}

Key Key::unpack(const void* packed) {
    envelope::Reader reader(key_format, packed);
    return {reader.value<RegionId>(), reader.value<Extent>(), reader.parts()};
}

} // namespace weft::ucp
