#include "ucp/memory/key.hpp"

#include "ucp/worker.hpp"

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

RemoteKey::RemoteKey(Peer& peer, const Key& key)
    : extent(key.extent), region(key.region), peer_id(peer.id()) {
    if (peer.ending() || extent.length == 0 || extent.is_on_accelerator())
        return;
    if (peer_id == peer.worker().id())
        memory = peer.worker().context().memory().open_own(region);
    uct::SharedMemory* shared = peer.channel().capabilities().shared_memory;
    for (const envelope::Part& part : key.parts)
        if (shared != nullptr && memory.state == nullptr &&
            part.transport == peer.plan().lane.transport)
            memory = shared->open_key(part.bytes, extent.address, extent.length);
    if (memory.state == nullptr && peer.plan().lane.needs_handshake())
        parts = key.parts;
}

} // namespace weft::ucp
