#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace weft::test {

/// A generic datatype over bytes that only its own functions can find. It records their calls.
class GenericType {
public:
    /// What one call of pack or unpack moved.
    struct Fragment {
        std::size_t offset;
        std::size_t length;

        bool operator==(const Fragment&) const = default;
    };

    explicit GenericType(std::span<unsigned char> bytes);
    ~GenericType();
    GenericType(const GenericType&) = delete;
    GenericType& operator=(const GenericType&) = delete;

    ucp_datatype_t handle() const { return handle_; }

    /// Makes pack produce at most `bytes` a call.
    void pack_at_most(std::size_t bytes) { pack_limit_ = bytes; }
    /// Makes pack produce whole elements of `bytes`, as MPI libraries do.
    void pack_multiples_of(std::size_t bytes) { element_ = bytes; }
    /// Makes unpack fail with UCS_ERR_IO_ERROR when it is given the byte at `offset`.
    void fail_unpack_at(std::size_t offset) { failing_offset_ = offset; }

    /// Runs `action` once, inside the call of that name which follows `earlier` others.
    void inside(std::string call, std::size_t earlier, std::function<void()> action) {
        hook_ = {std::move(call), earlier, std::move(action)};
    }

    /// The calls so far, with repeats merged, such as "start_pack packed_size pack finish".
    const std::string& calls() const { return calls_; }
    int finishes() const { return finishes_; }
    const std::vector<Fragment>& fragments() const { return fragments_; }
    /// Whether the fragments ran from 0 to `length`, in order and without a gap.
    bool covered(std::size_t length) const;

private:
    static GenericType& record(void* state, const std::string& call);
    static ucp_generic_dt_ops_t operations();

    std::span<unsigned char> bytes_;
    ucp_datatype_t handle_ = 0;
    std::size_t pack_limit_ = SIZE_MAX;
    std::size_t element_ = 1;
    std::size_t failing_offset_ = SIZE_MAX;
    std::string calls_;
    std::string last_call_;
    std::vector<Fragment> fragments_;
    int finishes_ = 0;
    struct {
        std::string call;
        std::size_t earlier = 0;
        std::function<void()> action;
    } hook_;
};

} // namespace weft::test
