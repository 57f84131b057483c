#pragma once

#include "ucp/core/endpoint.hpp"
#include "ucp/proto/rma/recallable.hpp"

/// Put, get and atomics, at the origin. Each takes the first of these paths that is open:
///
/// 1. loads, stores and CPU atomics, where the target's memory is mapped here (inline below);
/// 2. single copy, for put and get (direct.hpp, with the rest of the first), or for short ones
///    messages that fall back to it (recallable.hpp);
/// 3. the lane's device, by RDMA (by_device.hpp);
/// 4. messages (by_messages.hpp), the only path that needs the target's help.
///
/// On the last two, a large put or get is striped over rails (device_stripes.hpp, stripes.hpp).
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
        !is_unfenced(peer) || !key->extent.allows(target.address, length, access) ||
        !key->memory.is_open()) [[unlikely]]
        return nullptr;
    peer.lane.traffic().add(1, length);
    return key->local_address(target.address);
}

/// Does a put or a get of plain bytes with no request, if it can.
[[gnu::always_inline]] inline bool try_copy(Peer& peer, uct::Direction direction,
                                            const Buffer& buffer, const Target& target) noexcept {
    const bool put = direction == uct::Direction::write;
    std::size_t length = 0;
    if (!buffer.is_plain(length))
        return false;
    if (std::byte* there = reach(peer, target, length, put ? remote_write : remote_read))
        [[likely]] {
        ucs::copy(put ? there : buffer.base, put ? buffer.base : there, length);
        return true;
    }
    return put && target.key != nullptr &&
           try_put_recallable(peer, *target.key, target.address,
                              {static_cast<const std::byte*>(buffer.base), length});
}

/// The most that `try_copy_short` takes.
constexpr std::size_t max_short_copy = 64;

/// The same with no call, for a few bytes in host memory.
[[gnu::always_inline]] inline bool try_copy_short(const Peer& peer, uct::Direction direction,
                                                  void* here, std::size_t length,
                                                  const Target& target) noexcept {
    const bool put = direction == uct::Direction::write;
    std::byte* there = length <= max_short_copy
                           ? reach(peer, target, length, put ? remote_write : remote_read)
                           : nullptr;
    if (there != nullptr) [[likely]]
        ucs::copy_short(put ? there : here, put ? here : there, length);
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

/// Whether a key allows an access, which is called `what` in the message that says why not.
Status check(const char* what, const Peer& peer, const Target& target, std::size_t length,
             std::uint32_t access) noexcept;

/// Checks and starts an operation, as the `start` of `RequestPool::post`.
Status begin(Endpoint& endpoint, Request& request, Description what, const Target& target,
             Reach reach, const Reporting& reporting) noexcept;

/// Unpacks a key for one peer, with whatever direct access the lane gives. The caller releases it.
/// Throws `std::bad_alloc`.
RemoteKey* open_key(Peer& peer, const Key& key);

} // namespace weft::ucp::rma
