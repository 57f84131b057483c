#include "tests/protocol/support/generic_type.hpp"

#include "tests/protocol/support/expect.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::test {

GenericType::GenericType(std::span<unsigned char> bytes) : bytes_(bytes) {
    // The table is gone after this call, as MPICH's is.
    ucp_generic_dt_ops_t table = operations();
    expect_ok(ucp_dt_create_generic(&table, this, &handle_));
    ::explicit_bzero(&table, sizeof table);
}

GenericType::~GenericType() {
    ucp_dt_destroy(handle_);
}

bool GenericType::covered(std::size_t length) const {
    std::size_t next = 0;
    for (const Fragment& fragment : fragments_) {
        if (fragment.offset != next)
            return false;
        next += fragment.length;
    }
    return next == length;
}

GenericType& GenericType::record(void* state, const std::string& call) {
    GenericType& type = *static_cast<GenericType*>(state);
    if (call != type.last_call_)
        type.calls_ += type.calls_.empty() ? call : ' ' + call;
    type.last_call_ = call;
    if (auto& hook = type.hook_; hook.action && hook.call == call && hook.earlier-- == 0)
        std::exchange(hook.action, nullptr)();
    return type;
}

ucp_generic_dt_ops_t GenericType::operations() {
    ucp_generic_dt_ops_t table{};
    table.start_pack = [](void* context, const void*, std::size_t) -> void* {
        return &record(context, "start_pack");
    };
    table.start_unpack = [](void* context, void*, std::size_t) -> void* {
        return &record(context, "start_unpack");
    };
    table.packed_size = [](void* state) { return record(state, "packed_size").bytes_.size(); };
    table.pack = [](void* state, std::size_t offset, void* to, std::size_t room) {
        GenericType& type = record(state, "pack");
        const auto rest = type.bytes_.subspan(std::min(offset, type.bytes_.size()));
        std::size_t length = std::min({room, rest.size(), type.pack_limit_});
        length -= length % type.element_;
        std::copy_n(rest.data(), length, static_cast<unsigned char*>(to));
        if (length > 0)
            type.fragments_.push_back({offset, length});
        return length;
    };
    table.unpack = [](void* state, std::size_t offset, const void* from, std::size_t length) {
        GenericType& type = record(state, "unpack");
        if (offset + length > type.bytes_.size())
            return UCS_ERR_OUT_OF_RANGE;
        if (offset <= type.failing_offset_ && type.failing_offset_ < offset + length)
            return UCS_ERR_IO_ERROR;
        std::copy_n(static_cast<const unsigned char*>(from), length, type.bytes_.data() + offset);
        if (length > 0)
            type.fragments_.push_back({offset, length});
        return UCS_OK;
    };
    table.finish = [](void* state) { ++record(state, "finish").finishes_; };
    return table;
}

} // namespace weft::test
