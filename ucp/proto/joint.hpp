#pragma once

#include "ucp/request.hpp"

/// A request that ends when its parts have, with their first error. It counts them in
/// `info.length`, and keeps that error in `serial`.
namespace weft::ucp::joint {

/// It has one part, which the caller ends when all the others have been added.
inline void open(Request& whole, Status status) noexcept {
    whole.serial = static_cast<std::uint64_t>(-status);
    whole.info.length = 1;
}

inline bool has_failed(const Request& whole) noexcept {
    return whole.serial != 0;
}

inline void end_part(Request& whole, Status status) noexcept {
    if (!has_failed(whole))
        whole.serial = static_cast<std::uint64_t>(-status);
    if (--whole.info.length == 0)
        whole.complete(static_cast<Status>(-static_cast<int>(whole.serial)));
}

inline void on_part_end(void* /*part*/, Status status, void* whole) noexcept {
    end_part(*static_cast<Request*>(whole), status);
}

/// Whether nobody will learn how a request ends, neither from it nor from a whole that it is part
/// of.
inline bool is_unheard(const Request& request) noexcept {
    const Callback& callback = request.callback;
    const bool is_part = callback.function == reinterpret_cast<void (*)()>(on_part_end);
    return (is_part ? *static_cast<const Request*>(callback.user_data) : request).released;
}

/// Gives the callback that ends the new part.
inline Callback add_part(Request& whole) noexcept {
    ++whole.info.length;
    return {Callback::Shape::send_nbx, on_part_end, &whole};
}

/// Takes what the call that posted a part has returned.
inline void follow(Request& whole, ucs_status_ptr_t part) noexcept {
    if (UCS_PTR_IS_PTR(part))
        let_go(part);
    else
        end_part(whole, UCS_PTR_RAW_STATUS(part));
}

} // namespace weft::ucp::joint
