#include "tests/protocol/support/operation.hpp"

#include <algorithm>
#include <cstring>

namespace weft::test {

namespace {

using Kind = Operation::Kind;

constexpr unsigned char junk = 0xa7;

std::optional<Probed> find(const Worker& worker, ucp_tag_t tag, ucp_tag_t mask, bool remove) {
    ucp_tag_recv_info_t info{};
    ucp_tag_message_h message = ucp_tag_probe_nb(worker, tag, mask, remove, &info);
    if (!message)
        return std::nullopt;
    return Probed{message, info.sender_tag, info.length};
}

} // namespace

Operation::State::~State() {
    if (request && worker.alive())
        ucp_request_free(request);
}

void Operation::State::complete(void*, ucs_status_t result, void* state) {
    State& self = *static_cast<State*>(state);
    self.status = result;
    ++self.callbacks;
    if (self.action)
        self.action();
}

Operation::Operation(const Worker& worker, Kind kind, View view, Options options, const Call& call)
    : state_(std::make_unique<State>(worker)) {
    ucp_request_param_t param;
    std::memset(&param, junk, sizeof param); // Fields outside the mask must not be read.
    param.op_attr_mask =
        options.attributes | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = state_.get();
    if (view.datatype != View().datatype) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = view.datatype;
    }
    if (options.flags) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = options.flags;
    }
    switch (kind) {
    case Kind::send: param.cb.send = State::complete; break;
    case Kind::tag_receive:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
        param.recv_info.tag_info = &state_->info;
        param.cb.recv = [](void* request, ucs_status_t result, const ucp_tag_recv_info_t* info,
                           void* state) {
            static_cast<State*>(state)->info = *info;
            State::complete(request, result, state);
        };
        break;
    case Kind::payload_receive:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
        param.recv_info.length = &state_->info.length;
        param.cb.recv_am = [](void* request, ucs_status_t result, std::size_t size, void* state) {
            static_cast<State*>(state)->info.length = size;
            State::complete(request, result, state);
        };
        break;
    }

    void* const result = call(&param);
    ::explicit_bzero(&param, sizeof param);
    const bool always_request = options.attributes & UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    if (UCS_PTR_IS_PTR(result)) {
        state_->request = result;
        expect(always_request || worker.shared() || callbacks() == 0, "no callback in the call");
    } else {
        state_->status = UCS_PTR_STATUS(result);
        expect(result || !always_request, "a request, because of NO_IMM_CMPL");
    }
}

ucs_status_t Operation::status() const {
    if (!request()) {
        expect(callbacks() == 0, "no callback without a request");
    } else if (state_->worker.alive()) {
        const ucs_status_t published = ucp_request_check_status(request());
        // On a shared worker, another thread may still be on its way to the callback.
        if (published == UCS_INPROGRESS || (state_->worker.shared() && callbacks() == 0))
            return UCS_INPROGRESS;
        expect(callbacks() == 1, "one callback by the time that a request has ended");
        expect(published == state_->status, "the same status in the request and its callback");
    }
    return state_->status;
}

std::size_t count_with(const Operations& operations, ucs_status_t status) {
    return std::count_if(operations.begin(), operations.end(),
                         [&](const Operation& operation) { return operation.status() == status; });
}

Operation send(const Endpoint& endpoint, View view, ucp_tag_t tag, Options options) {
    return {endpoint.worker(), Kind::send, view, options, [&](const ucp_request_param_t* param) {
                return ucp_tag_send_nbx(endpoint, view.data, view.count, tag, param);
            }};
}

Operation send_sync(const Endpoint& endpoint, View view, ucp_tag_t tag, Options options) {
    return {endpoint.worker(), Kind::send, view, options, [&](const ucp_request_param_t* param) {
                return ucp_tag_send_sync_nbx(endpoint, view.data, view.count, tag, param);
            }};
}

Operation receive(const Worker& worker, View view, ucp_tag_t tag, ucp_tag_t mask, Options options) {
    return {worker, Kind::tag_receive, view, options, [&](const ucp_request_param_t* param) {
                return ucp_tag_recv_nbx(worker, view.data, view.count, tag, mask, param);
            }};
}

std::optional<Probed> probe(const Worker& worker, ucp_tag_t tag, ucp_tag_t mask) {
    return find(worker, tag, mask, false);
}

std::optional<Probed> claim(const Worker& worker, ucp_tag_t tag, ucp_tag_t mask) {
    return find(worker, tag, mask, true);
}

Operation receive(const Worker& worker, View view, const Probed& claimed, Options options) {
    return {worker, Kind::tag_receive, view, options, [&](const ucp_request_param_t* param) {
                return ucp_tag_msg_recv_nbx(worker, view.data, view.count, claimed.message, param);
            }};
}

Operation send_am(const Endpoint& endpoint, unsigned id, std::string_view header, View view,
                  Options options) {
    return {endpoint.worker(), Kind::send, view, options, [&](const ucp_request_param_t* param) {
                return ucp_am_send_nbx(endpoint, id, header.data(), header.size(), view.data,
                                       view.count, param);
            }};
}

Operation receive_payload(const Worker& worker, void* descriptor, View view, Options options) {
    return {worker, Kind::payload_receive, view, options, [&](const ucp_request_param_t* param) {
                return ucp_am_recv_data_nbx(worker, descriptor, view.data, view.count, param);
            }};
}

Operation send_bytes(const Endpoint& endpoint, View view, Options options) {
    return {endpoint.worker(), Kind::send, view, options, [&](const ucp_request_param_t* param) {
                return ucp_stream_send_nbx(endpoint, view.data, view.count, param);
            }};
}

Operation receive_bytes(const Endpoint& endpoint, View view, Options options) {
    return {endpoint.worker(), Kind::payload_receive, view, options,
            [&](const ucp_request_param_t* param) {
                return ucp_stream_recv_nbx(endpoint, view.data, view.count, param->recv_info.length,
                                           param);
            }};
}

Operation flush(const Endpoint& endpoint, Options options) {
    return {endpoint.worker(), Kind::send, View(), options,
            [&](const ucp_request_param_t* param) { return ucp_ep_flush_nbx(endpoint, param); }};
}

Operation flush(const Worker& worker, Options options) {
    return {worker, Kind::send, View(), options,
            [&](const ucp_request_param_t* param) { return ucp_worker_flush_nbx(worker, param); }};
}

Operation close(Endpoint& endpoint, Options options) {
    return {endpoint.worker(), Kind::send, View(), options, [&](const ucp_request_param_t* param) {
                return ucp_ep_close_nbx(endpoint.release(), param);
            }};
}

Operation force_close(Endpoint& endpoint) {
    return close(endpoint, {.flags = UCP_EP_CLOSE_FLAG_FORCE});
}

OwnRequest::OwnRequest(const Context& context) {
    ucp_context_attr_t attr{.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    expect_ok(ucp_context_query(context, &attr));
    size_ = attr.request_size;
    bytes_ = std::make_unique_for_overwrite<unsigned char[]>(size_);
    scribble();
}

ucp_request_param_t OwnRequest::param() const {
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = get()};
}

void OwnRequest::scribble() {
    std::memset(bytes_.get(), junk, size_);
}

bool OwnRequest::scribbled() const {
    return std::all_of(bytes_.get(), bytes_.get() + size_, [](auto byte) { return byte == junk; });
}

} // namespace weft::test
