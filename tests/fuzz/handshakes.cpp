// Both ends of the TCP transport's handshake, and of a listener's, over real sockets on loopback.

#include "tests/fuzz/input.hpp"
#include "transports/tcp/wire.hpp"
#include "ucp/connect/introduction.hpp"
#include "ucp/worker/worker.hpp"
#include "ucs/net/socket.hpp"

#include <poll.h>

namespace weft::fuzz {

namespace {

using ucs::net::SocketAddress;
namespace introduction = ucp::introduction;

const ucp_request_param_t plain{};

SocketAddress any_loopback_port() {
    const in_addr_t loopback = htonl(INADDR_LOOPBACK);
    return {ucs::bytes_of(loopback), 0};
}

template <class... Records>
std::vector<std::byte> joined(const Records&... records) {
    std::vector<std::byte> all;
    for (const ucs::Bytes bytes : {ucs::bytes_of(records)...})
        all.insert(all.end(), bytes.begin(), bytes.end());
    return all;
}

class Scene {
public:
    Scene() {
        const SocketAddress where = any_loopback_port();
        const ucp_listener_params_t params{
            .field_mask =
                UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
            .sockaddr = {where.get(), where.size()},
            .conn_handler = {[](ucp_conn_request_h request, void* scene) {
                                 ucp_listener_reject(static_cast<Scene*>(scene)->listener_,
                                                     request);
                             },
                             this}};
        insist(ucp_listener_create(worker_.handle(), &params, &listener_) == UCS_OK, "a listener");
    }

    void call_worker(Input& input) {
        const tcp::Credentials credentials{own_.secret, tcp::PortId{++serial_}, 1000};
        say(connect_to(own_.listeners[0].address()), input,
            joined(tcp::preamble, own_.id, credentials, hello()));
    }

    void answer_worker(Input& input) {
        const ucs::Fd listener = ucs::net::listen_on(any_loopback_port());
        tcp::PortAddress port = own_;
        port.id = tcp::PortId{++serial_};
        port.listeners = {tcp::ListenAddress::at(SocketAddress::local_of(listener.get()))};
        const std::vector<std::byte> address =
            ucp::Address{serial_, "fuzzer", {{"tcp", joined(port)}}}.pack();
        answer(listener, input,
               {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                .address = reinterpret_cast<const ucp_address_t*>(address.data())},
               joined(tcp::preamble, port.response, tcp::Verdict::admitted, hello()));
    }

    void call_listener(Input& input) {
        ucp_listener_attr_t attr{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
        ucp_listener_query(listener_, &attr);
        say(connect_to(*SocketAddress::from(reinterpret_cast<const sockaddr*>(&attr.sockaddr),
                                            sizeof attr.sockaddr)),
            input, joined(introduction::Record<introduction::Knock>{}));
    }

    void answer_client(Input& input) {
        const ucs::Fd listener = ucs::net::listen_on(any_loopback_port());
        const SocketAddress where = SocketAddress::local_of(listener.get());
        const std::vector<std::byte> address = worker_.address(false).pack();
        std::vector<std::byte> reply = joined(introduction::Record<introduction::Reply>{
            .body = {.address_size = static_cast<std::uint32_t>(address.size())}});
        reply.insert(reply.end(), address.begin(), address.end());
        answer(listener, input,
               {.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                .sockaddr = {where.get(), where.size()}},
               reply);
    }

private:
    struct FirstFrame {
        tcp::Frame frame;
        ucp::wire::Hello hello;
    };

    FirstFrame hello() const {
        return {{tcp::Frame::Form::whole, 0, sizeof(ucp::wire::Hello), 0},
                {serial_, ucp::wire::version, 0}};
    }

    /// The service thread does the other side's part, so there is nothing certain to wait for.
    bool await(const ucs::Fd& socket, short events, std::chrono::microseconds limit) {
        pollfd entry{socket.get(), events, 0};
        for (const ucs::Time end = ucs::now() + limit; ucs::now() < end; ::sched_yield()) {
            worker_.progress();
            if (::poll(&entry, 1, 0) == 1)
                return true;
        }
        return false;
    }

    ucs::Fd connect_to(const SocketAddress& address) {
        int error = 0;
        ucs::Fd socket = ucs::net::start_connecting({}, address, error);
        insist(error == 0 && await(socket, POLLOUT, std::chrono::seconds(20)), "to get through");
        return socket;
    }

    void say(const ucs::Fd& socket, Input& input, ucs::Bytes valid) {
        // A reset leaves no port waiting.
        const linger reset{1, 0};
        ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        std::vector<std::byte> bytes = input.damage(valid);
        std::ranges::copy(input.bytes(200), std::back_inserter(bytes));
        const std::size_t cut = input.below(bytes.size() + 1);
        for (const ucs::Bytes part : {std::span(bytes).first(cut), std::span(bytes).subspan(cut)}) {
            ::send(socket.get(), part.data(), part.size(), MSG_NOSIGNAL);
            await(socket, POLLRDHUP, std::chrono::microseconds(300));
        }
    }

    void answer(const ucs::Fd& listener, Input& input, const ucp_ep_params_t& params,
                ucs::Bytes valid) {
        ucp_ep_h endpoint = nullptr;
        if (ucp_ep_create(worker_.handle(), &params, &endpoint) != UCS_OK)
            return;
        void* request = ucp_tag_send_sync_nbx(endpoint, nullptr, 0, 0, &plain);
        if (await(listener, POLLIN, std::chrono::milliseconds(100)))
            say(ucs::Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK)), input, valid);
        ucp_ep_close_nb(endpoint, UCP_EP_CLOSE_MODE_FORCE);
        if (UCS_PTR_IS_PTR(request)) {
            insist(ucp_request_check_status(request) != UCS_INPROGRESS, "the send to have ended");
            ucp_request_free(request);
        }
    }

    ucs::config::Source source_ = on_loopback("tcp");
    ucp::Context context_{
        {.features = UCP_FEATURE_TAG}, ucp::Settings::read(source_), uct::take_inventory(source_)};
    ucp::Worker worker_{context_, {}};
    tcp::PortAddress own_ = tcp::PortAddress::unpack(worker_.address(true).ports[0].bytes).value();
    ucp_listener_h listener_ = nullptr;
    std::uint64_t serial_ = 0;
};

Scene* scene = nullptr;

} // namespace

void set_up() {
    insist_on_isolation();
}

void fuzz(Input& input) {
    if (static unsigned inputs = 0; inputs++ % 2000 == 0) {
        delete scene;
        scene = new Scene;
    }
    (scene->*input.PickValueInArray({&Scene::call_worker, &Scene::answer_worker,
                                     &Scene::call_listener, &Scene::answer_client}))(input);
}

} // namespace weft::fuzz
