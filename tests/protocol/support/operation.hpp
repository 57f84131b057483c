#pragma once

#include "tests/protocol/support/buffer.hpp"
#include "tests/protocol/support/objects.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace weft::test {

inline constexpr ucp_tag_t exact = ~ucp_tag_t{0};

struct Options {
    std::uint32_t attributes = 0; ///< UCP_OP_ATTR_FLAG_ bits.
    std::uint32_t flags = 0;      ///< The call's own.
};

/// One _nbx call and its outcome. It throws when the library breaks a rule of completion: a
/// request has one callback, with the request's status, and only UCP_OP_ATTR_FLAG_NO_IMM_CMPL lets
/// that run inside the call.
class Operation {
public:
    enum class Kind { send, tag_receive, payload_receive };
    using Call = std::function<ucs_status_ptr_t(const ucp_request_param_t*)>;

    Operation(const Worker& worker, Kind kind, View view, Options options, const Call& call);

    ucs_status_t status() const;
    bool done() const { return status() != UCS_INPROGRESS; }
    /// Null if the call returned a status.
    void* request() const { return state_->request; }
    int callbacks() const { return state_->callbacks; }
    ucp_tag_t tag() const { return state_->info.sender_tag; }
    std::size_t length() const { return state_->info.length; }

    void cancel() const { ucp_request_cancel(state_->worker, request()); }
    /// Sets something more for the callback to do.
    void then(std::function<void()> action) const { state_->action = std::move(action); }

private:
    struct State {
        explicit State(const Worker& owner) : worker(owner) {}
        ~State();
        static void complete(void* request, ucs_status_t result, void* state);

        const Worker& worker;
        void* request = nullptr;
        std::atomic<int> callbacks = 0;
        ucs_status_t status = UCS_INPROGRESS;
        ucp_tag_recv_info_t info{exact, SIZE_MAX};
        std::function<void()> action;
    };

    std::unique_ptr<State> state_;
};

using Operations = std::vector<Operation>;

std::size_t count_with(const Operations& operations, ucs_status_t status);

Operation send(const Endpoint& endpoint, View view, ucp_tag_t tag, Options options = {});
Operation send_sync(const Endpoint& endpoint, View view, ucp_tag_t tag, Options options = {});
Operation receive(const Worker& worker, View view, ucp_tag_t tag, ucp_tag_t mask = exact,
                  Options options = {});

/// What a probe found.
struct Probed {
    ucp_tag_message_h message;
    ucp_tag_t tag;
    std::size_t length;
};

std::optional<Probed> probe(const Worker& worker, ucp_tag_t tag, ucp_tag_t mask = exact);
std::optional<Probed> claim(const Worker& worker, ucp_tag_t tag, ucp_tag_t mask = exact);
Operation receive(const Worker& worker, View view, const Probed& claimed, Options options = {});

Operation send_am(const Endpoint& endpoint, unsigned id, std::string_view header, View view,
                  Options options = {});
Operation receive_payload(const Worker& worker, void* descriptor, View view, Options options = {});

inline constexpr Options wait_all{.flags = UCP_STREAM_RECV_FLAG_WAITALL};
Operation send_bytes(const Endpoint& endpoint, View view, Options options = {});
Operation receive_bytes(const Endpoint& endpoint, View view, Options options = {});

Operation flush(const Endpoint& endpoint, Options options = {});
Operation flush(const Worker& worker, Options options = {});
Operation close(Endpoint& endpoint, Options options = {});
Operation force_close(Endpoint& endpoint);

/// The memory of a caller-owned request as Open MPI gives it: uninitialised, with nothing behind.
class OwnRequest {
public:
    explicit OwnRequest(const Context& context);

    void* get() const { return bytes_.get() + size_; }
    /// Parameters that name this request.
    ucp_request_param_t param() const;
    bool done() const { return ucp_request_check_status(get()) != UCS_INPROGRESS; }

    /// Overwrites the memory, as the next function to use that part of the stack would.
    void scribble();
    bool scribbled() const;

private:
    std::size_t size_;
    std::unique_ptr<unsigned char[]> bytes_;
};

} // namespace weft::test
