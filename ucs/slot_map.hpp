#pragma once

#include <cstdint>
#include <vector>

namespace weft::ucs {

/// An index and a generation. Unlike a pointer, it is safe to send to a peer and to take back.
enum class SlotId : std::uint64_t { none = 0 };

/// Names objects by `SlotId`. An id that is stale or made up finds nothing. It owns no object.
template <class T>
class SlotMap {
public:
    /// Throws `std::bad_alloc`, and then has changed nothing.
    SlotId insert(T& object) {
        if (first_free_ == slots_.size())
            slots_.push_back({nullptr, 0, first_free_ + 1});
        const std::uint32_t index = first_free_;
        Slot& slot = slots_[index];
        first_free_ = slot.next_free;
        slot.object = &object;
        if (++slot.generation == 0)
            slot.generation = 1;
        return SlotId{std::uint64_t{slot.generation} << 32 | index};
    }

    T* find(SlotId id) const noexcept {
        if (index_of(id) >= slots_.size())
            return nullptr;
        const Slot& slot = slots_[index_of(id)];
        return slot.generation == static_cast<std::uint64_t>(id) >> 32 ? slot.object : nullptr;
    }

    /// `id` must be in the map.
    void erase(SlotId id) noexcept {
        Slot& slot = slots_[index_of(id)];
        slot.object = nullptr;
        slot.next_free = first_free_;
        first_free_ = index_of(id);
    }

private:
    struct Slot {
        T* object;
        std::uint32_t generation;
        std::uint32_t next_free;
    };

    static std::uint32_t index_of(SlotId id) noexcept { return static_cast<std::uint32_t>(id); }

    std::vector<Slot> slots_;
    std::uint32_t first_free_ = 0;
};

} // namespace weft::ucs
