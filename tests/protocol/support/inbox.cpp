#include "tests/protocol/support/inbox.hpp"

#include <algorithm>

namespace weft::test {

namespace {

ucs_status_t handle_newer(void* function, const void* header, std::size_t header_length, void* data,
                          std::size_t length, const ucp_am_recv_param_t* param) {
    const bool reply = param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP;
    const Arrival arrival{{static_cast<const char*>(header), header_length},
                          data,
                          length,
                          param->recv_attr,
                          reply ? param->reply_ep : nullptr};
    return (*static_cast<Handler::Function*>(function))(arrival);
}

ucs_status_t handle_older(void* function, void* data, std::size_t length, ucp_ep_h reply_endpoint,
                          unsigned flags) {
    Arrival arrival{{}, data, length, 0, reply_endpoint};
    if (flags & UCP_CB_PARAM_FLAG_DATA)
        arrival.attributes = UCP_AM_RECV_ATTR_FLAG_DATA;
    return (*static_cast<Handler::Function*>(function))(arrival);
}

ucs_status_t set_handler(ucp_worker_h worker, unsigned id, ucp_am_recv_callback_t callback,
                         void* argument, std::uint32_t flags) {
    const ucp_am_handler_param_t param{
        UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
            UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        id, flags, callback, argument};
    return ucp_worker_set_am_recv_handler(worker, &param);
}

} // namespace

Handler::Handler(const Worker& worker, unsigned id, Function function, std::uint32_t flags,
                 Generation generation)
    : worker_(worker), id_(id), function_(std::move(function)) {
    if (generation == Generation::newer)
        expect_ok(set_handler(worker, id, handle_newer, &function_, flags));
    else
        expect_ok(ucp_worker_set_am_handler(worker, id, handle_older, &function_,
                                            flags | UCP_AM_FLAG_WHOLE_MSG));
}

Handler::~Handler() {
    if (worker_.alive())
        set_handler(worker_, id_, nullptr, nullptr, 0);
}

void Inbox::listen(unsigned id, Generation generation) {
    const auto collect = [this, id](const Arrival& arrival) {
        Message& message =
            messages_.emplace_back(Message{id, std::string(arrival.header),
                                           Buffer::blank(arrival.length), arrival.reply_endpoint});
        if (arrival.is_rendezvous())
            message.fetch = receive_payload(worker_, arrival.data, message.payload);
        else
            std::copy_n(static_cast<const char*>(arrival.data), arrival.length,
                        static_cast<char*>(message.payload.data()));
        return UCS_OK;
    };
    handlers_.emplace_back(worker_, id, collect, 0, generation);
}

bool Inbox::has(std::size_t count) const {
    return size() >= count && std::ranges::all_of(messages_, [](const Message& message) {
               return !message.fetch || message.fetch->done();
           });
}

} // namespace weft::test
