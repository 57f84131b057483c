#include "tools/perftest/payload.hpp"

#include "tools/perftest/session.hpp"

#include <weft/datatype.h>

#include <cstring>
#include <numeric>

// Weak, so that the program also loads on UCX, which lacks this function.
#pragma weak weft_dt_create_strided

namespace weft::perftest {

Payload::Payload(Datatype datatype, ucs_memory_type_t memory_type, std::size_t size,
                 std::size_t block)
    : size_(size),
      block_(datatype == Datatype::contig || size <= block ? std::max<std::size_t>(size, 1)
                                                           : std::gcd(size, block)),
      memory_(memory_type, datatype == Datatype::contig ? size : 2 * size) {
    buffer = memory_.data();
    count = datatype == Datatype::contig ? size : 1;
    if (datatype == Datatype::iov) {
        for_each_run(0, size, [&](std::span<std::byte> run, std::size_t /*offset*/) {
            pieces_.push_back({memory_.data() + (run.data() - memory_.image().data()), run.size()});
        });
        buffer = pieces_.data();
        count = pieces_.size();
        type = ucp_dt_make_iov();
    } else if (datatype == Datatype::strided) {
        if (weft_dt_create_strided == nullptr)
            throw std::runtime_error("this library has no strided datatype; use iov or generic");
        const weft_dt_level_t level{size / block_, static_cast<std::ptrdiff_t>(2 * block_)};
        require_ok(weft_dt_create_strided(block_, &level, 1, &type), "making a datatype");
    } else if (datatype == Datatype::generic) {
        make_generic();
    }
}

Payload::~Payload() {
    ucp_dt_destroy(type);
}

template <class Visit>
void Payload::for_each_run(std::size_t offset, std::size_t length, Visit&& visit) const {
    std::byte* block = memory_.image().data() + offset / block_ * 2 * block_;
    for (std::size_t within = offset % block_; length != 0; block += 2 * block_, within = 0) {
        const std::size_t run = std::min(block_ - within, length);
        visit(std::span(block + within, run), offset);
        offset += run;
        length -= run;
    }
}

void Payload::make_generic() {
    const ucp_generic_dt_ops_t ops{
        [](void* self, const void* /*buffer*/, size_t /*count*/) { return self; },
        [](void* self, void* /*buffer*/, size_t /*count*/) { return self; },
        [](void* self) { return static_cast<Payload*>(self)->size_; },
        [](void* self, size_t offset, void* packed, size_t room) {
            const Payload& payload = *static_cast<Payload*>(self);
            const std::size_t length = std::min(room, payload.size_ - offset);
            payload.for_each_run(offset, length, [&](std::span<std::byte> run, std::size_t at) {
                std::memcpy(static_cast<std::byte*>(packed) + (at - offset), run.data(),
                            run.size());
            });
            return length;
        },
        [](void* self, size_t offset, const void* packed, size_t length) {
            static_cast<Payload*>(self)->unpack(offset, packed, length);
            return UCS_OK;
        },
        [](void* /*self*/) {}};
    require_ok(ucp_dt_create_generic(&ops, this, &type), "making a datatype");
}

void Payload::unpack(std::size_t offset, const void* packed, std::size_t length) {
    for_each_run(offset, length, [&](std::span<std::byte> run, std::size_t at) {
        std::memcpy(run.data(), static_cast<const std::byte*>(packed) + (at - offset), run.size());
    });
    memory_.store();
}

void Payload::fill(std::uint64_t seed) {
    for_each_run(0, size_,
                 [&](std::span<std::byte> run, std::size_t at) { fill_pattern(run, seed, at); });
    memory_.store();
}

bool Payload::holds(std::uint64_t seed) const {
    bool whole = true;
    memory_.load();
    for_each_run(0, size_, [&](std::span<std::byte> run, std::size_t at) {
        whole = whole && holds_pattern(run, seed, at);
    });
    return whole;
}

} // namespace weft::perftest
