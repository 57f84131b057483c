#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::ucs {

/// An entry of a `KeyIndex`. Its contents mean nothing until it is pushed.
struct KeyLink {
    KeyLink* next;
    KeyLink* previous;
};

/// A first-in, first-out queue for each 64-bit key: an open-addressed hash table of intrusive
/// rings. Every operation is O(1), however many entries share a key.
class KeyIndex {
public:
    bool empty() const noexcept { return keys_ == 0; }

    /// The oldest entry with this key, or null.
    KeyLink* front(std::uint64_t key) const noexcept {
        return empty() ? nullptr : slots_[find(key)].oldest;
    }

    /// Throws `std::bad_alloc`, and then has changed nothing.
    void push(std::uint64_t key, KeyLink& link) {
        if (2 * keys_ >= mask_) [[unlikely]]
            grow();
        Slot& slot = slots_[find(key)];
        if (slot.oldest == nullptr) {
            slot = {key, &link};
            link = {&link, &link};
            ++keys_;
            return;
        }
        link = {slot.oldest, slot.oldest->previous};
        link.previous->next = &link;
        slot.oldest->previous = &link;
    }

    void remove(std::uint64_t key, KeyLink& link) noexcept {
        const std::size_t index = find(key);
        if (link.next == &link) {
            erase(index);
            return;
        }
        link.previous->next = link.next;
        link.next->previous = link.previous;
        if (slots_[index].oldest == &link)
            slots_[index].oldest = link.next;
    }

    template <class Visit>
    void for_each(Visit&& visit) const {
        for (const Slot& slot : slots_)
            for (KeyLink* link = slot.oldest; link != nullptr;
                 link = link->next != slot.oldest ? link->next : nullptr)
                visit(*link);
    }

    /// Empties the index, visiting each entry.
    template <class Visit>
    void clear(Visit&& visit) noexcept {
        for (Slot& slot : slots_) {
            if (slot.oldest != nullptr)
                slot.oldest->previous->next = nullptr;
            while (KeyLink* link = slot.oldest) {
                slot.oldest = link->next;
                visit(*link);
            }
        }
        keys_ = 0;
    }

private:
    struct Slot {
        std::uint64_t key = 0;
        KeyLink* oldest = nullptr; ///< null in a free slot
    };

    std::size_t home_of(std::uint64_t key) const noexcept {
        return (key ^ key >> 29) * 0x9e3779b97f4a7c15 >> shift_;
    }

    /// The slot that has the key, or the free one where it belongs.
    std::size_t find(std::uint64_t key) const noexcept {
        std::size_t index = home_of(key);
        while (slots_[index].oldest != nullptr && slots_[index].key != key)
            index = (index + 1) & mask_;
        return index;
    }

    /// Moves later keys back over the hole, so that no search ever passes a dead slot.
    void erase(std::size_t hole) noexcept {
        for (std::size_t i = (hole + 1) & mask_; slots_[i].oldest != nullptr; i = (i + 1) & mask_) {
            if (((i - home_of(slots_[i].key)) & mask_) >= ((i - hole) & mask_)) {
                slots_[hole] = slots_[i];
                hole = i;
            }
        }
        slots_[hole].oldest = nullptr;
        --keys_;
    }

    [[gnu::noinline]] void grow() {
        const unsigned shift = slots_.empty() ? 64 - 6 : shift_ - 1;
        std::vector<Slot> old(std::size_t{1} << (64 - shift));
        old.swap(slots_);
        shift_ = shift;
        mask_ = slots_.size() - 1;
        for (const Slot& slot : old)
            if (slot.oldest != nullptr)
                slots_[find(slot.key)] = slot;
    }

    std::vector<Slot> slots_;
    std::size_t keys_ = 0;
    std::size_t mask_ = 0;
    unsigned shift_ = 0;
};

} // namespace weft::ucs
