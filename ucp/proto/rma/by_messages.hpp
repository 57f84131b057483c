#pragma once

#include "ucp/core/fragments.hpp"
#include "ucp/proto/rma/access.hpp"

namespace weft::ucp::rma {

/// A put, a get or an atomic that goes as messages, which the target's progress serves; see
/// target.hpp. It works on every transport, and the other paths fall back to it.
class ByMessages final : public Access {
public:
    /// For an operation that another path has given up.
    explicit ByMessages(const Description& what, Order order = Order::in_lane) noexcept
        : Access(what, order) {}

    /// Takes a new attached request.
    static void start(Request& request, const Description& what) noexcept;

    bool advance() noexcept override;

private:
    bool put() noexcept;
    Fragment put_contiguous() noexcept;
    Fragment put_strided() noexcept;
    Fragment put_list() noexcept;
    bool ask_for_list() noexcept;
    bool ask() noexcept;
    bool send_question() noexcept;

    /// What is left, from an offset in the data, of a listed access's piece at the target.
    wire::Piece piece_at(std::size_t offset) noexcept;

    uct::RegionWalker remote_walker_;
    std::size_t asked_ = 0;   ///< bytes of a listed get that the target has been asked for
    bool may_stripe_ = false; ///< It is a put that no fence holds to the lane's order.
    bool started_ = false;    ///< It has reached the head of its queue.
};

// The target's answers.

void on_got(Peer& peer, const wire::Got& header, ucs::Bytes payload) noexcept;
uct::Slice place_for(Peer& peer, const wire::Got& header, std::size_t size) noexcept;
void on_placed(Peer& peer, const wire::Got& header, std::size_t size) noexcept;
void on_fetched(Peer& peer, const wire::Fetched& header) noexcept;
void on_refused(Peer& peer, const wire::Refused& header) noexcept;

} // namespace weft::ucp::rma
