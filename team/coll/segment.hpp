#pragma once

#include "team/coll/task.hpp"
#include "team/coll/tree.hpp"
#include "ucs/sysv.hpp"

#include <sched.h>

#include <atomic>

namespace weft::coll {

/// The memory that a communicator's ranks on one host share, as one of them sees it.
///
/// All of them count the same **steps**. In a step, a rank may write a payload and then **publish**
/// it by stamping its cell, which any rank may read. Each rank has a ring of 64 cells, one of 16
/// short buffers and one of two long buffers, and each step has its slot in all three. Before it
/// writes, a rank makes sure that all have finished the step that last had the slot. So a root can
/// run ahead.
///
/// A writer pays most for taking cache lines from their last reader, and least for those that it
/// has just read itself. So where data goes both ways between two ranks, they **swap** their places
/// for it from one use to the next.
///
/// Each test that gives false records which rank it is waiting for.
class Segment {
public:
    /// What a rank tells the others, once.
    struct Card {
        ucs::SysvId life_token;
        Location location;
        bool yields;            ///< whatever it learns from the other cards
        bool yields_if_crowded; ///< if they show more ranks than CPUs
        cpu_set_t cpus;
    };

    struct Address {
        std::uint64_t cookie; ///< zero if there is no segment
        std::int64_t id;
    };

    /// A payload of up to this size lies in the cell, and arrives with the stamp.
    static constexpr std::size_t cell_capacity = 48;

    /// Both throw `ucs::Error`.
    static Segment create(Local size);
    static Segment attach(const Address& address, Local size, Local self);

    Address address() const noexcept;
    Local size() const noexcept { return size_; }
    Local self() const noexcept { return self_; }
    Local next(Local rank) const noexcept { return rank + 1 < size_ ? rank + 1 : 0; }
    Card& card(Local rank) const noexcept { return area(rank).card; }

    // The bytes of one rank's buffers, and of their slices, of which there is one for each rank.
    std::size_t short_capacity() const noexcept { return short_.capacity; }
    std::size_t long_capacity() const noexcept { return long_.capacity; }
    std::size_t short_slice() const noexcept { return short_.slice; }
    std::size_t long_slice() const noexcept { return long_.slice; }

    enum class Step : bool {
        any,
        mutual, ///< Every rank publishes once, and reads every other's cell.
    };

    void begin_step(Step kind = Step::any) noexcept {
        ++step_;
        is_swapping_ = kind == Step::mutual && size_ == 2;
        swaps_ += is_swapping_ ? 1 : 0;
        flip_ = is_swapping_ ? swaps_ % 2 : 0;
        slot_ = is_swapping_ ? cell_depth : step_ % cell_depth;
    }

    /// This rank has read all that it needs of the step.
    void end_step() const noexcept { own_->finished.store(step_, std::memory_order_release); }

    /// Notes that every rank is known to have begun the step `age` steps ago.
    void note_all_have_begun(unsigned age = 0) noexcept {
        all_finished_ = std::max(all_finished_, step_ - age - 1);
    }

    /// Whether this rank may write its cell in this step, and the buffers for such a payload.
    bool has_room(std::size_t size) noexcept {
        const std::uint64_t depth = size <= cell_capacity     ? cell_depth
                                    : size <= short_.capacity ? short_depth
                                                              : long_depth;
        // Waiting for more than it needs, a writer reads the others' counters less often.
        return is_swapping_ || all_finished_ + depth >= step_ ||
               have_finished(step_ - std::max(depth / 2, long_depth));
    }

    /// The place of a payload that any rank may read. It depends on the payload's size.
    std::byte* payload(Local writer, std::size_t size) const noexcept {
        return size <= cell_capacity ? cell(writer).payload
                                     : buffer(writer ^ flip_, size > short_.capacity);
    }

    /// The same for a reader. If it will write there next, it starts to take a short one's lines.
    const std::byte* take_payload(Local writer, std::size_t size) const noexcept {
        const std::byte* place = payload(writer, size);
        if (is_swapping_ && size > cell_capacity && size <= short_.capacity)
            for (std::size_t at = 0; at < size; at += ucs::cache_line)
                ucs::prefetch_for_write(place + at);
        return place;
    }

    /// The place of a payload for one reader. Each two ranks swap these on each lap of the buffers.
    std::byte* slice(Local writer, Local reader, bool is_long) const noexcept {
        return is_swapped(is_long) ? fixed_slice(reader, writer, is_long)
                                   : fixed_slice(writer, reader, is_long);
    }

    /// The same without the swap.
    std::byte* fixed_slice(Local writer, Local reader, bool is_long) const noexcept {
        return buffer(writer, is_long) + reader * (is_long ? long_ : short_).slice;
    }

    /// A step's stages count from one, up to 255. Only the first sets the announced size.
    void publish(std::size_t announced_size) const noexcept {
        cell(self_).size = announced_size;
        publish_stage(1);
    }

    void publish_stage(unsigned stage) const noexcept {
        cell(self_).stamp.store(step_ << 8 | stage, std::memory_order_release);
    }

    bool has_published(Local rank, unsigned stage = 1) noexcept {
        const std::atomic<std::uint64_t>& stamp = cell(rank).stamp;
        const std::uint64_t wanted = step_ << 8 | stage;
        for (unsigned left = spins; stamp.load(std::memory_order_acquire) < wanted;)
            if (left-- == 0)
                return awaited_ = rank, false;
        return true;
    }

    /// How often `has_published` looks again before it gives false.
    unsigned spins = 0;

    std::size_t announced_size(Local rank) const noexcept { return cell(rank).size; }

    Local awaited() const noexcept { return awaited_; }
    std::uint64_t step() const noexcept { return step_; }

    /// The status with which any rank has given up, or `UCS_OK`.
    Status failure() const noexcept;
    void fail(Status status) const noexcept;

private:
    static constexpr std::size_t cell_depth = 64;
    static constexpr std::size_t short_depth = 16;
    static constexpr std::size_t long_depth = 2;

    struct alignas(ucs::cache_line) Cell {
        std::atomic<std::uint64_t> stamp; ///< the step, and below it the stage
        std::uint64_t size;
        std::byte payload[cell_capacity];
    };

    /// What one rank writes. Its short buffers follow, and then its long ones. It touches these
    /// pages first, so they lie in its NUMA node. The last of each kind is for swapping steps.
    struct alignas(4 * ucs::KiB) Area {
        Cell cells[cell_depth + 1];
        // Processors fetch cache lines in pairs.
        alignas(2 * ucs::cache_line) std::atomic<std::uint64_t> finished;
        alignas(2 * ucs::cache_line) Card card;
    };

    struct Header;

    struct Geometry {
        Geometry(std::size_t least_capacity, std::size_t least_slice, Local ranks) noexcept;

        std::size_t capacity;
        std::size_t slice;
    };

    Segment(const Address* address, Local size, Local self);

    Header& header() const noexcept;
    bool have_finished(std::uint64_t step) noexcept;

    Area& area(Local rank) const noexcept {
        return *reinterpret_cast<Area*>(areas_ + rank * area_size_);
    }

    Cell& cell(Local rank) const noexcept { return area(rank ^ flip_).cells[slot_]; }

    bool is_swapped(bool is_long) const noexcept {
        return is_swapping_ ? flip_ != 0 : (step_ & (is_long ? long_depth : short_depth)) != 0;
    }

    std::byte* buffer(Local owner, bool is_long) const noexcept {
        const std::size_t depth = is_long ? long_depth : short_depth;
        const std::size_t slot = is_swapping_ ? depth : step_ & (depth - 1);
        return reinterpret_cast<std::byte*>(&area(owner) + 1) +
               (is_long ? (short_depth + 1) * short_.capacity + slot * long_.capacity
                        : slot * short_.capacity);
    }

    Local size_;
    Local self_;
    Geometry short_;
    Geometry long_;
    std::size_t area_size_;
    ucs::SysvMapping mapping_;
    std::byte* areas_;
    Area* own_;
    std::uint64_t step_ = 0;
    std::uint64_t all_finished_ = 0; ///< Every rank is known to have finished this step.
    Local awaited_ = 0;
    unsigned slot_ = 0; ///< of this step's cells
    bool is_swapping_ = false;
    unsigned swaps_ = 0;
    Local flip_ = 0; ///< one while two ranks have each other's places
};

} // namespace weft::coll
