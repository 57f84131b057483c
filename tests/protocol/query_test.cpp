// What the library says about itself and its objects.

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"

#include <cstring>

using namespace weft::test;

namespace {

/// Bits that no version of the API has given a meaning to.
constexpr std::uint64_t future_bits = ~std::uint64_t{0} << 24;

/// A structure with junk in every field.
template <class Struct>
Struct junk_with(std::uint64_t field_mask) {
    Struct value;
    std::memset(&value, 0x5c, sizeof value);
    value.field_mask = field_mask;
    return value;
}

/// Checks that a query which names no known field succeeds and writes nothing.
template <class Attr, class Query>
void check_writes_nothing(Query query) {
    Attr attr = junk_with<Attr>(future_bits);
    const auto bytes = [&] { return std::string(reinterpret_cast<char*>(&attr), sizeof attr); };
    const std::string before = bytes();
    CHECK(query(&attr) == UCS_OK);
    CHECK((bytes() == before));
}

std::vector<std::string> transports_of(ucp_ep_h endpoint, unsigned capacity = 8) {
    // Longer entries than this version knows, as a newer client would have.
    struct Entry {
        ucp_transport_entry_t known;
        int added = 42;
    };
    std::vector<Entry> entries(capacity + 1);
    ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                       .transports = {&entries[0].known, capacity, sizeof(Entry)}};
    REQUIRE(ucp_ep_query(endpoint, &attr) == UCS_OK);
    REQUIRE(attr.transports.num_entries <= capacity);
    CHECK(entries[attr.transports.num_entries].known.transport_name == nullptr);

    std::vector<std::string> names;
    for (unsigned i = 0; i < attr.transports.num_entries; ++i) {
        CHECK(entries[i].added == 42);
        CHECK(entries[i].known.device_name != nullptr);
        names.emplace_back(entries[i].known.transport_name);
    }
    return names;
}

} // namespace

TEST_CASE("The library reports version 1.22 and full thread support") {
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    ucp_get_version(&major, &minor, &release);
    CHECK(major == 1);
    CHECK(minor == 22);
    CHECK(ucp_get_version_string() == "1.22." + std::to_string(release));

    ucp_lib_attr_t attr{.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL};
    CHECK(ucp_lib_query(&attr) == UCS_OK);
    CHECK(attr.max_thread_level == UCS_THREAD_MODE_MULTI);
}

TEST_CASE("A client built against an older version starts in silence, without a config") {
    const unsigned minor = GENERATE(5, 13, 22);
    const ucp_params_t params = context_params();
    ucp_context_h context = nullptr;
    const std::string text = stderr_of([&] {
        expect_ok(ucp_init_version(1, minor, &params, nullptr, &context));
        ucp_cleanup(context);
    });
    CAPTURE(minor, text);
    CHECK(text.empty());
}

TEST_CASE("Names are copied, and cut to fit") {
    const std::string name = GENERATE(std::string("short"), std::string(100, 'n'));
    const std::string kept = name.substr(0, UCP_ENTITY_NAME_MAX - 1);
    std::string given = name;
    ucp_params_t params = context_params();
    params.field_mask |= UCP_PARAM_FIELD_NAME;
    params.name = given.c_str();
    const Context context({}, params);
    const Worker worker(context,
                        {.field_mask = UCP_WORKER_PARAM_FIELD_NAME, .name = given.c_str()});
    const Address address = worker.address();
    const ucp_ep_params_t endpoint_params{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_NAME |
                      UCP_EP_PARAM_FIELD_USER_DATA,
        .address = reinterpret_cast<const ucp_address_t*>(address.data()),
        .user_data = &params,
        .name = given.c_str()};
    ucp_ep_h endpoint = nullptr;
    REQUIRE(ucp_ep_create(worker, &endpoint_params, &endpoint) == UCS_OK);
    given.assign(given.size(), 'x');

    auto context_attr =
        junk_with<ucp_context_attr_t>(UCP_ATTR_FIELD_NAME | UCP_ATTR_FIELD_MEMORY_TYPES);
    CHECK(ucp_context_query(context, &context_attr) == UCS_OK);
    CHECK(context_attr.name == kept);
    CHECK(context_attr.memory_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));

    auto worker_attr = junk_with<ucp_worker_attr_t>(UCP_WORKER_ATTR_FIELD_NAME);
    CHECK(ucp_worker_query(worker, &worker_attr) == UCS_OK);
    CHECK(worker_attr.name == kept);

    auto attr = junk_with<ucp_ep_attr_t>(UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA);
    CHECK(ucp_ep_query(endpoint, &attr) == UCS_OK);
    CHECK(attr.name == kept);
    CHECK(attr.user_data == &params);
}

TEST_CASE("An endpoint's user data can be changed") {
    const Link link;
    int data = 0;
    const ucp_ep_params_t params{.field_mask = UCP_EP_PARAM_FIELD_USER_DATA, .user_data = &data};
    CHECK(link.finish(ucp_ep_modify_nb(link.endpoint, &params)) == UCS_OK);
    ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_USER_DATA};
    CHECK(ucp_ep_query(link.endpoint, &attr) == UCS_OK);
    CHECK(attr.user_data == &data);
}

TEST_CASE("An endpoint names its transports, within the caller's array") {
    using Names = std::vector<std::string>;
    CHECK(transports_of(Link({.to_self = true}).endpoint).at(0) == "self");
    CHECK(transports_of(Link({"", {{"TLS", "posix"}}}).endpoint) == Names{"shm"});
    CHECK(transports_of(Link().endpoint, 1) == Names{"shm"});
    CHECK(transports_of(Link().endpoint, 0).empty());
}

TEST_CASE("A longer message is estimated to take longer") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    double previous = 0;
    for (const std::size_t size : {std::size_t{0}, 16 * KiB, MiB, GiB}) {
        const ucp_ep_evaluate_perf_param_t param{UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
        ucp_ep_evaluate_perf_attr_t attr{UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME};
        CHECK(ucp_ep_evaluate_perf(link.endpoint, &param, &attr) == UCS_OK);
        CHECK(std::exchange(previous, attr.estimated_time) < attr.estimated_time);
    }
}

TEST_CASE("A request describes itself, within the caller's buffer") {
    const Link link;
    ucp_worker_attr_t worker_attr{.field_mask = UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING};
    REQUIRE(ucp_worker_query(link.receiver, &worker_attr) == UCS_OK);
    const std::size_t room = GENERATE(true, false) ? worker_attr.max_debug_string : 4;
    const Operation receiving = receive(link.receiver, {}, 1);

    std::string text(room + 1, '#');
    ucp_request_attr_t attr{UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                                UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE |
                                UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_MEM_TYPE,
                            text.data(), room};
    CHECK(ucp_request_query(receiving.request(), &attr) == UCS_OK);
    CHECK(attr.status == UCS_INPROGRESS);
    CHECK(attr.mem_type == UCS_MEMORY_TYPE_HOST);
    CHECK(text.find('\0') > 0);
    CHECK(text.find('\0') < room);
    CHECK(text.back() == '#');

    receiving.cancel();
    CHECK(ucp_request_query(receiving.request(), &attr) == UCS_OK);
    CHECK(attr.status == UCS_ERR_CANCELED);
    CHECK((room == 4 || mentions(text, "length 0, in host memory; no debug info")));
}

TEST_CASE("A context lists its resources in the form that Open MPI scans") {
    const Context context;
    const std::string text = printed_by([&](FILE* out) { ucp_context_print_info(context, out); });
    CAPTURE(text);
    std::string found;
    for (const std::string& line : lines_of(text)) {
        CHECK(line.size() + 1 < 128);
        char transport[64];
        char device[64];
        if (std::sscanf(line.c_str(), "# resource %*d : md %*d dev %*d flags -- %63[^/ \n\r]/%63s",
                        transport, device) == 2)
            found += std::string(transport) + '/' + device + ' ';
    }
    CHECK(mentions(found, "self/memory"));
    CHECK(mentions(found, "shm/"));
}

TEST_CASE("Workers and endpoints print to the stream that they are given") {
    const Link link({}, {.worker = {.field_mask = UCP_WORKER_PARAM_FIELD_NAME, .name = "loom"}});
    CHECK(
        mentions(printed_by([&](FILE* out) { ucp_worker_print_info(link.sender, out); }), "loom"));
    CHECK(mentions(printed_by([&](FILE* out) { ucp_ep_print_info(link.endpoint, out); }), "shm"));
}

TEST_CASE("Fields outside a mask are not read, and unknown bits are ignored") {
    auto params = junk_with<ucp_params_t>(UCP_PARAM_FIELD_FEATURES | future_bits);
    params.features = UCP_FEATURE_TAG | UCP_FEATURE_AM;
    const Context context({}, params);
    // Open MPI 4 passes uninitialised worker flags.
    const Worker worker(context,
                        junk_with<ucp_worker_params_t>(UCP_WORKER_PARAM_FIELD_FLAGS | future_bits));
    const Address address = worker.address();
    auto endpoint_params = junk_with<ucp_ep_params_t>(UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                      UCP_EP_PARAM_FIELD_FLAGS | future_bits);
    endpoint_params.address = reinterpret_cast<const ucp_address_t*>(address.data());
    endpoint_params.flags = static_cast<unsigned>(future_bits);
    ucp_ep_h endpoint = nullptr;
    REQUIRE(ucp_ep_create(worker, &endpoint_params, &endpoint) == UCS_OK);

    auto handler = junk_with<ucp_am_handler_param_t>(UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                     UCP_AM_HANDLER_PARAM_FIELD_CB | future_bits);
    handler.id = 0;
    handler.cb = [](void*, const void*, std::size_t, void*, std::size_t,
                    const ucp_am_recv_param_t*) { return UCS_OK; };
    CHECK(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK);

    ucp_request_param_t param;
    std::memset(&param, 0x5c, sizeof param);
    param.op_attr_mask = static_cast<std::uint32_t>(future_bits);
    const Driver driver{&worker};
    CHECK(driver.finish(ucp_am_send_nbx(endpoint, 0, nullptr, 0, "abc", 3, &param)) == UCS_OK);
    CHECK(driver.finish(ucp_tag_send_nbx(endpoint, "abc", 3, 1, &param)) == UCS_OK);
    std::string in(3, '\0');
    CHECK(driver.finish(ucp_tag_recv_nbx(worker, in.data(), 3, 1, exact, &param)) == UCS_OK);
    CHECK(in == "abc");
    CHECK(driver.finish(ucp_ep_close_nbx(endpoint, &param)) == UCS_OK);
}

TEST_CASE("Queries write only the fields that are named") {
    const Link link;
    Address address = link.sender.address();
    const Operation receiving = receive(link.receiver, {}, 1);

    check_writes_nothing<ucp_lib_attr_t>(ucp_lib_query);
    check_writes_nothing<ucp_context_attr_t>(
        [&](auto* attr) { return ucp_context_query(link.context, attr); });
    check_writes_nothing<ucp_worker_attr_t>(
        [&](auto* attr) { return ucp_worker_query(link.sender, attr); });
    check_writes_nothing<ucp_worker_address_attr_t>([&](auto* attr) {
        return ucp_worker_address_query(reinterpret_cast<ucp_address_t*>(address.data()), attr);
    });
    check_writes_nothing<ucp_ep_attr_t>(
        [&](auto* attr) { return ucp_ep_query(link.endpoint, attr); });
    check_writes_nothing<ucp_request_attr_t>(
        [&](auto* attr) { return ucp_request_query(receiving.request(), attr); });
    check_writes_nothing<ucp_datatype_attr_t>(
        [&](auto* attr) { return ucp_dt_query(ucp_dt_make_contig(1), attr); });
}
