#include "ucp/core/request.hpp"

#include "ucp/core/peer.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

std::string Request::describe() const {
    if (const Status now = status.load(std::memory_order_relaxed); now != UCS_INPROGRESS)
        return ucs::format("ended: {}", ucs_status_string(now));
    return kind != RequestKind::none ? operation().describe() : "waiting for progress";
}

std::string Operation::describe() const {
    if (request().peer == nullptr)
        return "waiting for progress";
    const Stake stake = request().stake;
    return ucs::format("{} {} over {}, at byte {} of {}",
                       stake == Stake::send || stake == Stake::detached_send ? "sending to"
                                                                             : "waiting for",
                       peer().describe(), peer().lane.plan().attributes.transport, data().offset(),
                       data().length());
}

void Request::announce_other(Status result) noexcept {
    const Callback call = callback;
    const ucp_tag_recv_info_t received{info.sender_tag, info.length};
    RequestPool* const recycler = released ? pool : nullptr;
    status.store(result, std::memory_order_release);
    call(client_handle(), result, received);
    if (recycler != nullptr)
        recycler->recycle(*this);
}

Status Request::truncated() const noexcept {
    WEFT_LOG(warn, "a message of {} bytes does not fit a receive of {}; post a larger buffer",
             info.length, data.length());
    return UCS_ERR_MESSAGE_TRUNCATED;
}

} // namespace weft::ucp
