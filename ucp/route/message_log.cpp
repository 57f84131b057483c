#include "ucp/route/message_log.hpp"

#include <algorithm>
#include <utility>

namespace weft::ucp {

namespace {

// Blocks double between these, so that a quiet channel takes little and a busy one stays in cache.
constexpr std::size_t smallest_block = 2 * ucs::KiB;
constexpr std::size_t largest_block = 16 * ucs::KiB;

// Each new block may take a system call, to ask what has been acknowledged.
constexpr std::size_t least_messages_per_block = 4;

} // namespace

void MessageLog::close_last_block() noexcept {
    if (next_ == nullptr)
        return;
    Block& last = blocks_.back();
    last.end = std::exchange(next_, nullptr);
    limit_ = nullptr;
    if (last.first == last.end)
        blocks_.pop_back();
}

bool MessageLog::make_room(std::size_t size) noexcept {
    if (has_room(size))
        return true;
    const std::size_t before = !blocks_.empty()  ? blocks_.back().capacity
                               : !spare_.empty() ? spare_.front().capacity
                                                 : 0;
    const std::size_t capacity = std::max(least_messages_per_block * size,
                                          std::clamp(2 * before, smallest_block, largest_block));
    close_last_block();
    try {
        if (spare_.empty() || spare_.front().capacity < capacity) {
            spare_.clear();
            spare_.push_back({std::make_unique_for_overwrite<std::byte[]>(capacity), capacity});
        }
    } catch (const std::bad_alloc&) {
        return false;
    }
    blocks_.splice(blocks_.end(), spare_);
    Block& block = blocks_.back();
    block.end = nullptr;
    block.start = end_;
    next_ = block.first = block.bytes.get();
    limit_ = next_ + block.capacity;
    return true;
}

void MessageLog::skip(uct::Kind kind, std::size_t payload_size) noexcept {
    end_.position += wire::weight(kind, payload_size);
    clear();
}

void MessageLog::append_loan(uct::Kind kind, ucs::Bytes header, const uct::Slice& payload,
                             const void* lender) noexcept {
    try {
        loans_.push_back({{payload.region, payload.offset, payload.length}, lender, {}});
        add_entry(kind, header, payload.length, payload.length, true);
    } catch (const std::bad_alloc&) {
        skip(kind, payload.length);
    }
}

bool MessageLog::has_loan_from(const void* lender) const noexcept {
    return std::ranges::any_of(
        loans_, [&](const Loan& loan) { return loan.lender == lender && !loan.copy.bytes; });
}

MessageLog::Copy MessageLog::make_copy(std::size_t size) noexcept {
    for (Copy& spare : spare_copies_)
        if (spare.bytes && spare.capacity >= size)
            return std::exchange(spare, {});
    return {std::unique_ptr<std::byte[]>(new (std::nothrow) std::byte[size]), size};
}

void MessageLog::recycle(Copy copy) noexcept {
    Copy& smallest = *std::ranges::min_element(spare_copies_, {}, &Copy::capacity);
    if (copy.capacity > smallest.capacity)
        smallest = std::move(copy);
}

void MessageLog::end_loans(const void* lender) noexcept {
    for (Loan& loan : loans_) {
        if (loan.lender != lender || loan.copy.bytes)
            continue;
        const std::size_t size = loan.rest.length;
        loan.copy = make_copy(size);
        if (!loan.copy.bytes)
            return clear();
        loan.rest.copy_to(loan.copy.bytes.get());
        loan.rest = {{loan.copy.bytes.get(), 0, size}, 0, size};
    }
}

MessageLog::Front MessageLog::front() const noexcept {
    assert(!empty());
    const Entry& entry = first_entry();
    std::byte* const place = blocks_.front().first;
    return {entry.kind,
            {place + sizeof entry, entry.header_size},
            entry.is_loan ? loans_.front().rest
                          : uct::Slice{{place + size_for(entry.header_size, 0), 0, entry.size},
                                       entry.dropped,
                                       entry.size - entry.dropped}};
}

void MessageLog::pop_block() noexcept {
    spare_.clear();
    spare_.splice(spare_.end(), blocks_, blocks_.begin());
}

void MessageLog::pop_front() noexcept {
    const Entry entry = first_entry();
    ++begin_.messages;
    begin_.bytes += entry.header_size + (entry.size - entry.dropped);
    begin_.position += wire::weight(entry.kind, entry.size - entry.dropped);
    if (entry.is_loan) {
        recycle(std::move(loans_.front().copy));
        loans_.pop_front();
    }
    Block& block = blocks_.front();
    block.first += size_for(entry.header_size, entry.is_loan ? 0 : entry.size);
    if (block.first == block.end) {
        pop_block();
    } else if (block.end == nullptr && block.first == next_) {
        next_ = block.first = block.bytes.get();
    }
}

void MessageLog::drop_front(std::size_t size) noexcept {
    Entry& entry = first_entry();
    if (size == entry.size - entry.dropped)
        return pop_front();
    assert(size < entry.size - entry.dropped && wire::is_divisible(entry.kind));
    entry.dropped += static_cast<std::uint32_t>(size);
    begin_.bytes += size;
    begin_.position += size;
    if (entry.is_loan) {
        loans_.front().rest.offset += size;
        loans_.front().rest.length -= size;
    }
    uct::advance_position({blocks_.front().first + sizeof entry, entry.header_size}, size);
}

void MessageLog::drop_until(std::uint64_t position) noexcept {
    while (!empty() && begin() < position) {
        const Entry& entry = first_entry();
        if (wire::weight(entry.kind, entry.size - entry.dropped) <= position - begin())
            pop_front();
        else
            drop_front(position - begin());
    }
}

void MessageLog::keep_only(uct::Recovery::Tail tail) noexcept {
    while (end_.messages - begin_.messages > tail.messages)
        pop_front();
    while (end_.bytes - begin_.bytes > tail.bytes) {
        const Entry& entry = first_entry();
        const std::size_t safe = end_.bytes - begin_.bytes - tail.bytes;
        if (safe >= entry.header_size + (entry.size - entry.dropped)) {
            pop_front();
            continue;
        }
        if (wire::is_divisible(entry.kind) && safe > entry.header_size + wire::cutting_grain)
            drop_front((safe - entry.header_size) / wire::cutting_grain * wire::cutting_grain);
        return;
    }
}

void MessageLog::drop_blocks(uct::Recovery::Tail tail) noexcept {
    if (has_loans())
        return keep_only(tail);
    close_last_block();
    while (!blocks_.empty()) {
        const Mark next = blocks_.size() > 1 ? std::next(blocks_.begin())->start : end_;
        if (end_.messages - next.messages < tail.messages && end_.bytes - next.bytes < tail.bytes)
            return;
        begin_ = next;
        pop_block();
    }
}

void MessageLog::clear() noexcept {
    next_ = limit_ = nullptr;
    begin_ = end_;
    blocks_.clear();
    spare_.clear();
    loans_.clear();
    spare_copies_ = {};
}

void MessageLog::prepend(MessageLog& older) noexcept {
    older.close_last_block();
    blocks_.splice(blocks_.begin(), older.blocks_);
    loans_.splice(loans_.begin(), older.loans_);
    begin_.messages -= older.end_.messages - older.begin_.messages;
    older.clear();
}

} // namespace weft::ucp
