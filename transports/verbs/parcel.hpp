#pragma once

#include "ucs/bytes.hpp"
#include "ucs/clock.hpp"
#include "ucs/list.hpp"

#include <new>
#include <utility>

namespace weft::verbs {

class VerbsChannel;

/// Bytes on their way in or out: a registered buffer, or a block of the heap. Whoever has it on a
/// list owns it, and ends that with `release`.
struct Parcel : ucs::ListHook<> {
    /// The pool that it is from, if any. On RC, such a one is registered.
    class Home {
    public:
        virtual void take_back(Parcel& parcel) noexcept = 0;

    protected:
        ~Home() = default;
    };

    /// Both give null if memory has run out.
    static Parcel* make(std::size_t size) noexcept {
        void* block = ::operator new(sizeof(Parcel) + size, std::nothrow);
        if (block == nullptr)
            return nullptr;
        auto* parcel = new (block) Parcel;
        parcel->data = static_cast<std::byte*>(block) + sizeof(Parcel);
        parcel->size = static_cast<std::uint32_t>(size);
        return parcel;
    }

    static Parcel* copy_of(ucs::Bytes bytes) noexcept {
        Parcel* parcel = make(bytes.size());
        if (parcel != nullptr && !bytes.empty())
            std::memcpy(parcel->data, bytes.data(), bytes.size());
        return parcel;
    }

    void release() noexcept {
        unlink();
        if (home != nullptr)
            home->take_back(*this);
        else
            ::operator delete(this);
    }

    ucs::Bytes bytes() const noexcept { return {data, size}; }

    std::byte* data = nullptr;
    std::uint32_t size = 0;

    // Of a registered buffer.
    std::uint32_t key = 0;
    std::byte* start = nullptr;
    Home* home = nullptr;

    VerbsChannel* from = nullptr; ///< while it waits for the port's owner
    std::uint32_t number = 0;     ///< its place in a link or a send queue

    // While a link has it.
    bool more = false;    ///< the next one continues its message
    bool counted = false; ///< see `Link::push`
    bool held = false;    ///< the peer has it, beyond a gap
    bool lost = false;
    bool repeated = false;
    std::uint64_t transmission = 0; ///< the place of its latest among all of the link's
    ucs::Time sent_at{};
};

/// Releases what it still has when it goes.
class Parcels : public ucs::List<Parcel> {
public:
    Parcels() = default;
    ~Parcels() { clear(); }

    void clear() noexcept {
        for (Parcel* next = first(); next != nullptr;)
            std::exchange(next, after(*next))->release();
    }
};

} // namespace weft::verbs
