#pragma once

#include "ucp/endpoint.hpp"
#include "ucp/memory/key.hpp"

/// Put, get and atomics, at the origin. Each takes the first of these paths that is open:
///
/// 1. loads, stores and CPU atomics, where the target's memory is mapped here;
/// 2. bulk copy, for put and get, which needs nothing from the target either;
/// 3. the lane's device, by RDMA, and neither does that; see rma_device.hpp;
/// 4. messages, which the target's progress serves.
namespace weft::ucp::rma {

/// A place in a peer's memory.
struct Target {
    const RemoteKey* key;
    std::uint64_t address;
};

/// The target in this process, if an access may go there this instant.
[[gnu::always_inline]] inline std::byte* reach(const Peer& peer, const Target& target,
                                               std::size_t length, std::uint32_t access) noexcept {
    const RemoteKey* key = target.key;
    if (key == nullptr || key->memory.mapped == nullptr || key->peer_id != peer.id() ||
        !peer.one_sided.unhindered() || !key->extent.allows(target.address, length, access) ||
        !key->memory.is_open()) [[unlikely]]
        return nullptr;
    peer.traffic->add(1, length);
    return key->local_address(target.address);
}

/// Does a put or a get of plain bytes on the first path, if it can.
[[gnu::always_inline]] inline bool try_copy(const Peer& peer, uct::Direction direction,
                                            const Buffer& buffer, const Target& target) noexcept {
    const bool put = direction == uct::Direction::write;
    std::size_t length = 0;
    std::byte* there = buffer.is_plain(length)
                           ? reach(peer, target, length, put ? remote_write : remote_read)
                           : nullptr;
    if (there != nullptr) [[likely]]
        ucs::copy(put ? there : buffer.base, put ? buffer.base : there, length);
    return there != nullptr;
}

inline std::uint32_t access_for_atomic(bool fetches) noexcept {
    return fetches ? remote_write | remote_read : remote_write;
}

/// The same for an atomic. `result` is null unless it fetches.
[[gnu::always_inline]] inline bool try_atomic(const Peer& peer, const AtomicOp& op, void* result,
                                              const Target& target) noexcept {
    std::byte* word = op.fits(target.address) && target.key != nullptr &&
                              !target.key->extent.needs_device_for(op.size)
                          ? reach(peer, target, op.size, access_for_atomic(result != nullptr))
                          : nullptr;
    if (word == nullptr) [[unlikely]]
        return false;
    const std::uint64_t before = op.apply(word);
    if (result != nullptr)
        op.store(result, before);
    return true;
}

/// The key may be destroyed as soon as these return.
ucs_status_ptr_t copy(Endpoint& endpoint, uct::Direction direction, const Buffer& buffer,
                      const Target& target, const Reporting& reporting) noexcept;

/// One that doesn't fetch is complete for the caller at once, even if it has to wait. Its
/// `result` has no base.
ucs_status_ptr_t atomic(Endpoint& endpoint, const AtomicOp& op, const Buffer& result,
                        const Target& target, const Reporting& reporting) noexcept;

/// The same for a valid `op`, but one that doesn't fetch ends only when it has gone.
ucs_status_ptr_t post_atomic(Endpoint& endpoint, const AtomicOp& op, const Buffer& result,
                             const Target& target, const Reporting& reporting) noexcept;

/// The addresses that an operation spans at the target, from `before` bytes ahead of its first.
struct Reach {
    std::size_t before;
    std::size_t length;
};

/// Checks and starts an operation, as the `start` of `RequestPool::post`.
Status begin(Endpoint& endpoint, Request& request, OneSided operation, const Target& target,
             Reach reach, const Reporting& reporting) noexcept;

/// Counts a message of a put, and ends the put if that was the last or its datatype is `stuck`.
void after_put_fragment(Request& request, bool stuck) noexcept;

const char* name_of(const OneSided& operation) noexcept;
void trace(const Request& request, std::string_view path) noexcept;

/// Logs that the owner has unmapped the memory, and gives the status for that.
[[gnu::cold]] Status refuse_closed(const char* what, const Peer& peer) noexcept;

/// An `advance` that turns to the last path.
bool start_by_messages(Request& request) noexcept;

void on_fetched(Peer& peer, const wire::Fetched& header) noexcept;

} // namespace weft::ucp::rma
