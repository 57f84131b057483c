#pragma once

#include "ucp/core/request_pool.hpp"

namespace weft::ucp {

/// A request that ends when its parts have, with their first error. It depends on no peer.
class Composite final : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::composite;

    /// It starts with one part, which the caller ends when all the others have been added.
    explicit Composite(Status status = UCS_OK) noexcept : status_(status) {}

    bool has_failed() const noexcept { return status_ != UCS_OK; }

    /// Gives the callback that ends the new part.
    Callback add_part() noexcept {
        ++parts_;
        return {Callback::Shape::part, on_part_end, this};
    }

    /// Takes what the call that posted a part has returned.
    void follow(ucs_status_ptr_t part) noexcept {
        if (UCS_PTR_IS_PTR(part))
            let_go(part);
        else
            end_part(UCS_PTR_RAW_STATUS(part));
    }

    void end_part(Status status) noexcept {
        assert(parts_ != 0);
        if (!has_failed())
            status_ = status;
        if (--parts_ == 0)
            request().complete(status_);
    }

    /// Whether nobody will learn how a request ends, neither from it nor from a composite that it
    /// is part of.
    static bool is_unheard(const Request& request) noexcept {
        if (request.callback.shape != Callback::Shape::part)
            return request.released;
        return static_cast<const Composite*>(request.callback.user_data)->request().released;
    }

private:
    static void on_part_end(void* /*part*/, Status status, void* whole) noexcept {
        static_cast<Composite*>(whole)->end_part(status);
    }

    std::size_t parts_ = 1;
    Status status_;
};

} // namespace weft::ucp
