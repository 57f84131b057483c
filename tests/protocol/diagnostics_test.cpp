// Settings, bad input, and everything that the library prints.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/capture.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/sandbox.hpp"

using namespace weft::test;

namespace {

using Words = std::vector<std::string>;

/// Checks that `call` fails with `expected`, and prints one message that mentions `words`.
void check_refusal(ucs_status_t expected, const Words& words,
                   const std::function<ucs_status_t()>& call) {
    ucs_status_t status = UCS_OK;
    const std::string text = stderr_of([&] { status = call(); });
    CAPTURE(words, text);
    CHECK(status == expected);
    CHECK(is_one_message(text, words));
}

void check_invalid(const Words& words, const std::function<ucs_status_t()>& call) {
    check_refusal(UCS_ERR_INVALID_PARAM, words, call);
}

class Config {
public:
    explicit Config(const char* prefix = nullptr) {
        expect_ok(ucp_config_read(prefix, nullptr, &handle_));
    }
    ~Config() { ucp_config_release(handle_); }
    Config(const Config&) = delete;
    Config& operator=(const Config&) = delete;

    operator ucp_config_t*() const { return handle_; }

    std::string text(int flags = UCS_CONFIG_PRINT_CONFIG) const {
        return printed_by([&](FILE* out) {
            ucp_config_print(handle_, out, "A title", static_cast<ucs_config_print_flags_t>(flags));
        });
    }

private:
    ucp_config_t* handle_ = nullptr;
};

/// What a process with these variables writes to stdout and stderr while it runs `job`. It is a
/// child, because logging belongs to the process.
std::pair<std::string, std::string> output_with(const Sandbox& sandbox, const Settings& variables,
                                                const std::function<void()>& job) {
    for (const auto& [name, value] : variables)
        sandbox.set(name, value);
    const Capture out(STDOUT_FILENO);
    const std::string errors = stderr_of([&] {
        Child child([&](const SideChannel&) {
            job();
            std::fflush(nullptr);
        });
        expect(child.succeeded(), "the job to end well");
    });
    return {out.text(), errors};
}

void eventful_job() {
    const Link link;
    expect(link.works(), "messages to pass");
    ucp_ep_h endpoint = nullptr;
    try_connect(link.sender, std::string(200, 'x').data(), &endpoint);
}

} // namespace

TEST_CASE("A bad value in the environment is refused, with the variable and the value") {
    const auto [variable, value] = GENERATE(table<std::string, std::string>({
        {"WEFT_RNDV_THRESH", "lots"},
        {"UCX_RNDV_SCHEME", "sideways"},
        {"UCX_LOG_LEVEL", "loud"},
        {"WEFT_CMA_MAX_IOV", "0"},
        {"WEFT_SHM_MAX_RINGS", "-7"},
    }));
    const Sandbox sandbox;
    sandbox.set(variable, value);
    check_invalid({variable, value}, [] {
        ucp_config_t* config = nullptr;
        return ucp_config_read(nullptr, nullptr, &config);
    });
    check_invalid({variable, value}, [] {
        const ucp_params_t params = context_params();
        ucp_context_h context = nullptr;
        return ucp_init(&params, nullptr, &context);
    });
}

TEST_CASE("A bad change to a config is refused, and leaves it as it was") {
    const Config config;
    const std::string before = config.text();
    check_invalid({"RNDV_SCHEME", "sideways", "get_zcopy"},
                  [&] { return ucp_config_modify(config, "RNDV_SCHEME", "sideways"); });
    check_refusal(UCS_ERR_NO_ELEM, {"RNDV_TRESH", "RNDV_THRESH"},
                  [&] { return ucp_config_modify(config, "RNDV_TRESH", "1"); });
    CHECK(config.text() == before);
}

TEST_CASE("A change wins over the client's prefix, that over WEFT_, and that over UCX_") {
    const Sandbox sandbox;
    const auto quota = [](const Config& config) {
        for (const std::string& line : lines_of(config.text()))
            if (line.starts_with("UCX_TX_QUOTA="))
                return line.substr(line.find('=') + 1);
        return std::string("missing");
    };
    sandbox.set("UCX_TX_QUOTA", "11");
    CHECK(quota(Config("MPI")) == "11");
    sandbox.set("WEFT_TX_QUOTA", "12");
    CHECK(quota(Config("MPI")) == "12");
    sandbox.set("MPI_UCX_TX_QUOTA", "13");
    CHECK(quota(Config("OSHMEM")) == "12");

    const Config config("MPI");
    CHECK(quota(config) == "13");
    CHECK(ucp_config_modify(config, "TX_QUOTA", "14") == UCS_OK);
    CHECK(quota(config) == "14");
    CHECK(mentions(config.text(UCS_CONFIG_PRINT_HEADER), "A title"));
}

TEST_CASE("A misspelt variable gets one warning, and one with nothing to tune gets none") {
    const auto [out, errors] =
        output_with(Sandbox(), {{"UCX_RNDV_TRESH", "8K"}, {"UCX_MEMTYPE_CACHE", "n"}}, [] {
            const Context first;
            const Context second;
        });
    CAPTURE(errors);
    CHECK(is_one_message(errors, {"UCX_RNDV_TRESH", "RNDV_THRESH"}));
}

TEST_CASE("A list of transports that leaves none is refused, with what there is") {
    const Config config;
    REQUIRE(ucp_config_modify(config, "TLS", "cuda_copy") == UCS_OK);
    check_refusal(UCS_ERR_NO_DEVICE, {"cuda_copy", "self", "shm"}, [&] {
        const ucp_params_t params = context_params();
        ucp_context_h context = nullptr;
        return ucp_init(&params, config, &context);
    });
}

TEST_CASE("Bad parameters of a context, worker, endpoint or handler are refused by name") {
    const Link link;
    const auto create_worker = [&](const ucp_worker_params_t& params) {
        ucp_worker_h worker = nullptr;
        return ucp_worker_create(link.context, &params, &worker);
    };

    check_invalid({"features"}, [] {
        const ucp_params_t params{};
        ucp_context_h context = nullptr;
        return ucp_init(&params, nullptr, &context);
    });
    check_invalid({"thread"}, [&] { return create_worker(in_thread_mode(UCS_THREAD_MODE_LAST)); });
    check_invalid({"alignment", "24"}, [&] {
        return create_worker(
            {.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, .am_alignment = 24});
    });
    check_invalid({"address"}, [&] {
        const ucp_ep_params_t params{};
        ucp_ep_h endpoint = nullptr;
        return ucp_ep_create(link.sender, &params, &endpoint);
    });
    check_invalid({"address"}, [&] {
        ucp_ep_h endpoint = nullptr;
        return try_connect(link.sender, nullptr, &endpoint);
    });
    check_invalid({"id"}, [&] {
        const ucp_am_handler_param_t param{.field_mask = UCP_AM_HANDLER_PARAM_FIELD_CB};
        return ucp_worker_set_am_recv_handler(link.receiver, &param);
    });
    check_invalid({"65536"}, [&] {
        const ucp_am_handler_param_t param{.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                         UCP_AM_HANDLER_PARAM_FIELD_CB,
                                           .id = 65536};
        return ucp_worker_set_am_recv_handler(link.receiver, &param);
    });
    check_invalid({"ops"}, [] {
        ucp_datatype_t datatype = 0;
        return ucp_dt_create_generic(nullptr, nullptr, &datatype);
    });
    check_invalid({"UCP_FEATURE_WAKEUP"}, [] {
        const Context sleepless({}, {UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_TAG});
        return ucp_worker_wait(Worker(sleepless));
    });
    CHECK(link.works());
}

TEST_CASE("Bad parameters of an operation are refused by name, and later messages arrive") {
    const Link link;
    const Buffer buffer = Buffer::blank(8);
    const auto check_view = [&](View view, ucs_status_t status, const Words& words) {
        check_refusal(status, words, [&] { return send(link.endpoint, view, 1).status(); });
        check_refusal(status, words, [&] { return receive(link.receiver, view, 1).status(); });
        check_refusal(status, words, [&] { return send_am(link.endpoint, 0, "", view).status(); });
    };

    constexpr ucp_datatype_t no_such_class = 3;
    check_view({buffer.data(), 1, no_such_class}, UCS_ERR_UNSUPPORTED, {"datatype"});
    check_view({buffer.data(), SIZE_MAX / 2, ucp_dt_make_contig(8)}, UCS_ERR_INVALID_PARAM,
               {"bytes"});
    check_invalid({"65536"}, [&] { return send_am(link.endpoint, 65536, "", buffer).status(); });
    check_invalid({"eager", "rndv"}, [&] {
        const Options both{.flags = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV};
        return send_am(link.endpoint, 0, "", buffer, both).status();
    });
    CHECK(link.works());
    CHECK_FALSE(probe(link.receiver, 0, 0));
}

TEST_CASE("Ordinary use prints nothing") {
    FOR_EACH_OF(variants());
    const auto [out, errors] =
        output_with(Sandbox(), {}, [&] { expect(Link(variant).works(), "messages to pass"); });
    CAPTURE(out, errors);
    CHECK((out + errors).empty());
}

TEST_CASE("Logs stay out of stdout, which may be the application's data") {
    const Sandbox sandbox;
    Settings variables{
        {"WEFT_LOG_LEVEL", "data"}, {"WEFT_PROTO_INFO", "y"}, {"WEFT_NO_SUCH_SETTING", "1"}};

    SECTION("they go to stderr") {
        const auto [out, errors] = output_with(sandbox, variables, eventful_job);
        CHECK(out.empty());
        for (const char* word : {"NO_SUCH_SETTING", "700000", "address", "traffic"}) {
            CAPTURE(word, errors);
            CHECK(mentions(errors, word));
        }
    }
    SECTION("or to a file") {
        variables.emplace_back("WEFT_LOG_FILE", "run.log");
        const auto [out, errors] = output_with(sandbox, variables, eventful_job);
        CHECK(out.empty());
        CHECK_FALSE(mentions(errors, "address"));
        CHECK(mentions(sandbox.read("run.log"), "address"));
    }
}

TEST_CASE("PROTO_INFO prints each distinct plan once") {
    const Sandbox sandbox;
    sandbox.set("WEFT_PROTO_INFO", "y");
    std::vector<std::string> printed;
    stderr_of([&] {
        const Context context;
        const Worker worker(context);
        const Worker first(context);
        const Worker second(context);
        for (const Worker* peer : {&first, &first, &second, &worker, &worker})
            printed.push_back(stderr_of([&] {
                const Endpoint endpoint(worker, peer->address());
                expect_ok(Driver{&worker, peer}.finish(send(endpoint, {}, 1)));
            }));
    });

    CAPTURE(printed);
    CHECK(mentions(printed[0], "shm"));
    CHECK(mentions(printed[3], "self"));
    CHECK((printed[1] + printed[2] + printed[4]).empty());
}

TEST_CASE("PROTO_INFO tells at clean-up what each transport carried") {
    static constexpr std::size_t count = 10;
    const auto report_on = [](const Variant& variant, std::size_t size) {
        return stderr_of([&] {
            const Link link(variant.with({{"PROTO_INFO", "y"}}));
            for (std::size_t i = 0; i < count; ++i)
                expect(link.carries(size), "the message to pass");
        });
    };
    const auto check_carried = [](const std::string& text, const std::string& transport,
                                  std::size_t size) {
        CAPTURE(text, transport);
        const Traffic traffic = traffic_of(text, transport);
        CHECK(traffic.messages >= count);
        CHECK(traffic.bytes >= count * size);
        CHECK(traffic.bytes <= count * size * 11 / 10); // Headers may count.
    };

    const std::string to_self = report_on({.to_self = true}, 1000);
    check_carried(to_self, "self", 1000);
    CHECK_FALSE(mentions(to_self, "traffic shm"));

    const std::string two_copies = report_on({"", {{"TLS", "posix,self"}}}, MiB);
    check_carried(two_copies, "shm", MiB);
    CHECK_FALSE(mentions(two_copies, "traffic cma"));
    CHECK_FALSE(mentions(two_copies, "traffic self"));

    if (single_copy_allowed()) {
        const std::string one_copy = report_on({"", {{"RNDV_SCHEME", "get_zcopy"}}}, MiB);
        check_carried(one_copy, "cma", MiB);
        CHECK(traffic_of(one_copy, "shm").bytes < MiB);
    }
}
