#pragma once

#include "ucp/core/age.hpp"
#include "ucp/wire/messages.hpp"
#include "ucs/key_index.hpp"
#include "ucs/list.hpp"
#include "ucs/pool.hpp"

#include <array>
#include <memory>

namespace weft::ucp {

class Peer;

/// A held message's place in each of the matcher's indexes. There is one index per tag mask; MPI
/// libraries use four, and one is spare.
struct MaskLinks {
    static constexpr std::size_t count = 5;
    std::array<ucs::KeyLink, count> by_mask;
};

/// A message that has begun to arrive and has no buffer of the client's yet: an unexpected tagged
/// one, or an active message.
struct HeldMessage : ucs::ListHook<>, MaskLinks {
    explicit HeldMessage(std::size_t full_length) noexcept : length(full_length) {}

    /// The message whose `data` this is. The client knows an active message by its data.
    static HeldMessage& of_data(void* data) noexcept {
        return *static_cast<HeldMessage**>(data)[-1];
    }

    bool is_complete() const noexcept { return !is_offer && received == length; }
    ucs::Bytes bytes() const noexcept { return {data, received}; }

    wire::Offer offer() const noexcept {
        wire::Offer stored{};
        std::memcpy(&stored, small, sizeof stored);
        return stored;
    }

    union {
        std::uint64_t tag = 0;
        wire::AmEnvelope envelope;
    };
    std::uint64_t serial = 0; ///< order of arrival
    std::size_t length;
    std::size_t received = 0;
    std::shared_ptr<Peer> peer;           ///< null if the sender has no further part to play
    ucs::SlotId sync = ucs::SlotId::none; ///< a synchronous send's id, to acknowledge the match
    std::unique_ptr<std::byte[]> am_header;

    ucs::Status failure = UCS_OK; ///< why the rest will never come
    bool is_offer = false;        ///< the sender has the data, and `small` holds the offer
    bool probed = false;          ///< a probe took it off the matcher's list
    bool in_handler = false;      ///< of an active message: its handler is running
    bool disposed = false;        ///< The client has received or released this active message.
    Age age;

    std::byte* data = small;
    std::size_t capacity = sizeof small;
    alignas(16) HeldMessage* back_pointer[2] = {nullptr, this}; ///< for `of_data`
    alignas(16) std::byte small[sizeof(wire::Offer)];
};

/// Makes and owns a worker's held messages. Short ones come from pools. A long one grows with what
/// has arrived, so a peer can't make us allocate just by naming a length.
class MessageStore {
public:
    MessageStore();
    ~MessageStore();

    /// These throw `std::bad_alloc`, and then have changed nothing. A new message is on the
    /// store's own list, and returns there through `keep` when it leaves another.
    HeldMessage& hold(std::size_t length, ucs::Bytes first, std::size_t alignment = 1);
    HeldMessage& hold_offer(const wire::Offer& offer);
    void append(HeldMessage& message, ucs::Bytes bytes, std::size_t alignment = 1);
    void reserve_all(HeldMessage& message, std::size_t alignment);

    void keep(HeldMessage& message) noexcept { kept_.push_back(message); }
    void destroy(HeldMessage& message) noexcept;

    std::size_t bytes_held() const noexcept { return bytes_held_; }

private:
    HeldMessage& make(std::size_t length);
    void reserve(HeldMessage& message, std::size_t capacity, std::size_t alignment);
    void free_data(HeldMessage& message) noexcept;

    ucs::ObjectPool<HeldMessage> messages_;
    std::array<ucs::Pool, 3> blocks_;
    ucs::List<HeldMessage> kept_;
    std::size_t bytes_held_ = 0;
};

} // namespace weft::ucp
