// A peer sends any messages at all to a worker that has every kind of operation under way with it.
// Nothing outside the worker's buffers may be touched, and another peer must still be served.

#include "tests/fuzz/input.hpp"
#include "tests/scripted/cluster.hpp"

#include <list>

namespace weft::fuzz {

namespace {

constexpr std::size_t victim = 0;
constexpr std::size_t offender = 1;
constexpr std::size_t bystander = 2;
constexpr std::size_t region_size = 3000;
constexpr ucp_tag_t bystander_tag = 0x6279'7374'616e'6465;
const ucp_request_param_t plain{};

// The victim lets go of its receives at once. Their failures would end the process if no callback
// were told of them.
const ucp_request_param_t tag_callback{
    .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
    .cb = {.recv = [](void*, ucs_status_t, const ucp_tag_recv_info_t*, void*) {}}};
const ucp_request_param_t am_callback{.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                      .cb = {.recv_am = [](void*, ucs_status_t, size_t, void*) {}}};
const ucp_request_param_t stream_callback{
    .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
    .cb = {.recv_stream = [](void*, ucs_status_t, size_t, void*) {}}};

template <class... Headers>
constexpr auto words_by_kind() {
    std::array<std::size_t, sizeof...(Headers)> words{};
    ((words.at(static_cast<std::size_t>(Headers::kind)) = sizeof(Headers) / 8), ...);
    return words;
}

constexpr auto header_words = [] {
    using namespace ucp::wire;
    return words_by_kind<Hello, Quit, Lost, Received, Probe, Credit, TagWhole, TagFirst, TagOffer,
                         AmWhole, AmFirst, AmOffer, More, Abort, Accept, Data, Invite, Revoke, Done,
                         Put, Get, Atomic, Confirm, Share, Fetched, Confirmed, Stream, StreamCredit,
                         Join, Hangup, Borrow, Lent, PutStripe, PutStrided, GetStrided, PutList,
                         GetList, Matched, Got, Refused>();
}();
static_assert(std::size(header_words) == static_cast<std::size_t>(ucp::wire::Kind::refused) + 1);

ucs::config::Source settings(Input& input) {
    ucs::config::Source source;
    source.set("UNEXPECTED_LIMIT", input.ConsumeBool() ? "1M" : "4K");
    return source;
}

class Scene {
public:
    // A window is an address in this same process, so every bulk copy fails before it touches one.
    explicit Scene(Input& input)
        : input_(input),
          cluster_({.busy = 0, .delay = 0, .copy_fault = 1, .bulk = input.ConsumeBool()}, 3,
                   settings(input)) {
        const ucp_mem_map_params_t params{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                        UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                          .address = buffer(region_size),
                                          .length = region_size};
        void* packed = nullptr;
        std::size_t size = 0;
        insist(ucp_mem_map(cluster_.context(), &params, &memory_) == UCS_OK &&
                   ucp_rkey_pack(cluster_.context(), memory_, &packed, &size) == UCS_OK &&
                   ucp_ep_rkey_unpack(endpoint_, packed, &key_) == UCS_OK,
               "a key");
        const ucp::Key key = ucp::Key::unpack(packed);
        ucp_rkey_buffer_release(packed);
        address_ = key.extent.address;
        likely_ = {0,         1UL << 32,
                   2UL << 32, static_cast<std::uint64_t>(key.region),
                   address_,  address_ + region_size,
                   1000,      UINT64_MAX,
                   1UL << 63};
        set_handlers();
        let_go(ucp_tag_send_nbx(cluster_.connect(offender, victim), nullptr, 0, 0, &plain));
    }

    ~Scene() {
        for (void* data : kept_)
            ucp_am_data_release(worker(), data);
        for (const std::size_t rank : {victim, offender, bystander})
            cluster_.destroy(rank);
        ucp_rkey_destroy(key_);
        ucp_mem_unmap(cluster_.context(), memory_);
    }

    void play() {
        for (int step = 0; step < 64 && !input_.empty(); ++step) {
            if (input_.below(3) == 0)
                act();
            else
                inject();
            ucp_worker_progress(worker());
        }
        check_bystander();
    }

private:
    ucp_worker_h worker() const { return cluster_.worker(victim); }
    void* buffer(std::size_t size) { return buffers_.emplace_back(size).data(); }

    /// Unlike `ucp_request_free`, this keeps the request's callback.
    static void let_go(ucs_status_ptr_t request) {
        if (UCS_PTR_IS_PTR(request))
            ucp_request_release(request);
    }

    ucs_status_t on_message(ucs::Bytes header, void* data, std::size_t length,
                            std::uint64_t flags) {
        touch(header);
        if ((flags & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
            let_go(ucp_am_recv_data_nbx(worker(), data, buffer(2000), 2000, &am_callback));
            return UCS_INPROGRESS;
        }
        touch({static_cast<const std::byte*>(data), length});
        if ((flags & UCP_AM_RECV_ATTR_FLAG_DATA) == 0 || length % 2 == 0)
            return UCS_OK;
        kept_.push_back(data);
        return UCS_INPROGRESS;
    }

    void set_handlers() {
        const ucp_am_handler_param_t newer{
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
            .id = 0,
            .cb =
                [](void* scene, const void* header, size_t header_size, void* data, size_t length,
                   const ucp_am_recv_param_t* param) {
                    return static_cast<Scene*>(scene)->on_message(
                        {static_cast<const std::byte*>(header), header_size}, data, length,
                        param->recv_attr);
                },
            .arg = this};
        ucp_worker_set_am_recv_handler(worker(), &newer);
        const ucp_am_callback_t older = [](void* scene, void* data, size_t length, ucp_ep_h,
                                           unsigned) {
            return static_cast<Scene*>(scene)->on_message({}, data, length, 0);
        };
        ucp_worker_set_am_handler(worker(), 1, older, this, 0);
    }

    /// What the victim's own program does.
    void act() {
        const std::size_t size = input_.below(region_size);
        const ucp_tag_t tag = input_.below(4);
        void* data = buffer(size);
        ucp_request_param_t param{};
        std::size_t length = 0;
        switch (input_.below(11)) {
        case 0: return let_go(ucp_tag_recv_nbx(worker(), data, size, tag, ~0UL, &tag_callback));
        case 1:
            param = tag_callback;
            param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
            param.datatype = ucp_dt_make_iov();
            lists_.push_back({{{data, size}, {buffer(100), 100}}});
            return let_go(ucp_tag_recv_nbx(worker(), lists_.back().data(), 2, tag, ~3UL, &param));
        case 2: return let_go(ucp_tag_send_nbx(endpoint_, data, size, tag, &plain));
        case 3: return let_go(ucp_tag_send_sync_nbx(endpoint_, data, size, tag, &plain));
        case 4: return let_go(ucp_am_send_nbx(endpoint_, 0, nullptr, 0, data, size, &plain));
        case 5:
            return let_go(ucp_stream_recv_nbx(endpoint_, data, size, &length, &stream_callback));
        case 6: return let_go(ucp_get_nbx(endpoint_, data, size, address_, key_, &plain));
        case 7: return let_go(ucp_put_nbx(endpoint_, data, size, address_, key_, &plain));
        case 8:
            param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
            param.datatype = ucp_dt_make_contig(4);
            param.reply_buffer = buffer(4);
            return let_go(
                ucp_atomic_op_nbx(endpoint_, UCP_ATOMIC_OP_ADD, &tag, 1, address_, key_, &param));
        case 9: return let_go(ucp_ep_flush_nbx(endpoint_, &plain));
        default: ucp_worker_progress(cluster_.worker(offender));
        }
    }

    void inject() {
        const auto kind = static_cast<uct::Kind>(input_.below(std::size(header_words)));
        std::vector<std::uint64_t> header(header_words[kind]);
        std::vector<std::uint64_t> words(input_.below(8));
        for (std::vector<std::uint64_t>* list : {&header, &words})
            for (std::uint64_t& word : *list)
                word = input_.word(likely_);
        const ucs::Bytes start = std::as_bytes(std::span(words));
        std::vector<std::byte> payload(start.begin(), start.end());
        payload.resize(payload.size() + input_.below(200));
        const ucs::Bytes whole = std::as_bytes(std::span(header));
        const std::size_t cut = input_.below(64) == 63 ? input_.below(whole.size()) : whole.size();
        cluster_.network.inject(offender, victim, {kind, whole.first(cut), payload});
    }

    void check_bystander() {
        const long sent = 42;
        long received = 0;
        let_go(ucp_tag_send_nbx(cluster_.connect(bystander, victim), &sent, sizeof sent,
                                bystander_tag, &plain));
        // The offender may have guessed the tag.
        for (int poll = 0; poll < 100 && received != sent; ++poll) {
            cluster_.progress();
            ucp_tag_recv_info_t info{};
            if (ucp_tag_message_h found =
                    ucp_tag_probe_nb(worker(), bystander_tag, ~0UL, 1, &info)) {
                void* data = buffer(sizeof received);
                let_go(ucp_tag_msg_recv_nbx(worker(), data, sizeof received, found, &tag_callback));
                candidates_.push_back(data);
            }
            for (const void* data : candidates_)
                received = std::memcmp(data, &sent, sizeof sent) == 0 ? sent : received;
        }
        insist(received == sent, "another peer's message to arrive");
    }

    Input& input_;
    std::list<std::vector<std::byte>> buffers_;
    std::list<std::array<ucp_dt_iov_t, 2>> lists_;
    std::vector<void*> kept_;
    std::vector<const void*> candidates_;
    test::Cluster cluster_;
    ucp_ep_h endpoint_ = cluster_.connect(victim, offender);
    ucp_mem_h memory_ = nullptr;
    ucp_rkey_h key_ = nullptr;
    std::uint64_t address_ = 0;
    std::vector<std::uint64_t> likely_;
};

} // namespace

void set_up() {}

void fuzz(Input& input) {
    Scene(input).play();
}

} // namespace weft::fuzz
