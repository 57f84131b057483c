#include "ucp/core/held_message.hpp"

#include "ucs/copy.hpp"

#include <algorithm>
#include <cstdlib>

namespace weft::ucp {

namespace {

constexpr std::array<std::size_t, 3> block_capacities{256, 1024, 4096};
constexpr std::size_t largest_first_allocation = 256 * ucs::KiB;

/// Lies just before data that is outside its message.
struct Prefix {
    void* block;
    ucs::Pool* pool; ///< null if the block is from the heap
    HeldMessage* owner;
};

ucs::Pool block_pool(std::size_t size_class) {
    return ucs::Pool(ucs::Pool::alignment + block_capacities[size_class]);
}

} // namespace

MessageStore::MessageStore() : blocks_{block_pool(0), block_pool(1), block_pool(2)} {}

MessageStore::~MessageStore() {
    while (HeldMessage* message = kept_.first())
        destroy(*message);
}

HeldMessage& MessageStore::make(std::size_t length) {
    HeldMessage* message = messages_.make(length);
    if (message == nullptr)
        throw std::bad_alloc();
    kept_.push_back(*message);
    bytes_held_ += sizeof *message;
    return *message;
}

HeldMessage& MessageStore::hold(std::size_t length, ucs::Bytes first, std::size_t alignment) {
    HeldMessage& message = make(length);
    if (length > message.capacity || ucs::address_of(message.data) % alignment != 0) {
        try {
            reserve(message, std::max(std::min(length, largest_first_allocation), first.size()),
                    alignment);
        } catch (const std::bad_alloc&) {
            destroy(message);
            throw;
        }
    }
    append(message, first);
    return message;
}

HeldMessage& MessageStore::hold_offer(const wire::Offer& offer) {
    HeldMessage& message = make(offer.length);
    message.is_offer = true;
    std::memcpy(message.small, &offer, sizeof offer);
    return message;
}

void MessageStore::append(HeldMessage& message, ucs::Bytes bytes, std::size_t alignment) {
    const std::size_t needed = message.received + bytes.size();
    if (needed > message.capacity)
        reserve(message, std::min(message.length, 4 * needed), alignment);
    ucs::copy(message.data + message.received, bytes.data(), bytes.size());
    message.received = needed;
}

void MessageStore::reserve_all(HeldMessage& message, std::size_t alignment) {
    if (message.length > message.capacity || ucs::address_of(message.data) % alignment != 0)
        reserve(message, message.length, alignment);
}

void MessageStore::reserve(HeldMessage& message, std::size_t capacity, std::size_t alignment) {
    const std::size_t headroom = std::max(alignment, ucs::Pool::alignment);
    const auto* fitting = std::ranges::lower_bound(block_capacities, capacity);
    Prefix prefix{nullptr, nullptr, &message};
    if (fitting != block_capacities.end() && headroom == ucs::Pool::alignment) {
        capacity = *fitting;
        prefix.pool = &blocks_[fitting - block_capacities.begin()];
        prefix.block = prefix.pool->get();
    } else if (capacity <= PTRDIFF_MAX) {
        prefix.block = std::malloc(sizeof prefix + headroom + capacity);
    }
    if (prefix.block == nullptr)
        throw std::bad_alloc();

    auto* data = reinterpret_cast<std::byte*>(
        ucs::align_up(ucs::address_of(prefix.block) + sizeof prefix, headroom));
    new (data - sizeof prefix) Prefix(prefix);
    std::memcpy(data, message.data, message.received);
    free_data(message);
    message.data = data;
    message.capacity = capacity;
    bytes_held_ += capacity;
}

void MessageStore::free_data(HeldMessage& message) noexcept {
    if (message.data == message.small)
        return;
    const Prefix prefix = reinterpret_cast<const Prefix*>(message.data)[-1];
    if (prefix.pool != nullptr)
        prefix.pool->put(prefix.block);
    else
        std::free(prefix.block);
    bytes_held_ -= message.capacity;
}

void MessageStore::destroy(HeldMessage& message) noexcept {
    message.unlink();
    free_data(message);
    bytes_held_ -= sizeof message;
    messages_.destroy(message);
}

} // namespace weft::ucp
