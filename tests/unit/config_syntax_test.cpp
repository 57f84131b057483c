#include "tests/support/catch.hpp"
#include "tests/support/sample_settings.hpp"
#include "ucs/config/text.hpp"
#include "ucs/error.hpp"

using namespace weft;
using namespace std::chrono_literals;
using test::Sample;
namespace config = ucs::config;

namespace {

Sample read(std::string_view name, std::string_view value) {
    config::Source source;
    source.set(name, value);
    return test::sample_table().read(source);
}

/// Tries each spelling also as scripts and editors leave it.
template <class T>
void accepts(const char* name, T Sample::*member,
             std::initializer_list<std::pair<std::string, std::type_identity_t<T>>> spellings) {
    for (const auto& [text, expected] : spellings) {
        for (const std::string& typed : {text, " \t" + text + ' ', '"' + text + '"', text + '\r',
                                         "' " + text + "'\r", config::upper_case(text)}) {
            CAPTURE(name, typed);
            CHECK((read(name, typed).*member == expected));
        }
    }
}

void refuses(const char* name, std::initializer_list<const char*> spellings) {
    for (const char* text : spellings) {
        CAPTURE(name, text);
        CHECK_THROWS_AS(read(name, text), ucs::Error);
    }
}

} // namespace

TEST_CASE("lists", "[config]") {
    accepts("TLS", &Sample::transports,
            {{"all", {}},
             {"", {}},
             {"sm,self", {false, {"sm", "self"}}},
             {"rc,sm,self", {false, {"rc", "sm", "self"}}},
             {"tcp, self", {false, {"tcp", "self"}}},
             {"tcp self", {false, {"tcp", "self"}}},
             {"RC,SM", {false, {"rc", "sm"}}},
             {"self,sm,", {false, {"self", "sm"}}},
             {"^tcp", {true, {"tcp"}}},
             {"^ib,cuda", {true, {"ib", "cuda"}}},
             {"^ib,^cuda", {true, {"ib", "cuda"}}},
             {"rc_x,ud:aux", {false, {"rc_x", "ud:aux"}}},
             {"\\rc,rocm*", {false, {"rc", "rocm*"}}},
             {"sm,tcp\u00a0", {false, {"sm", "tcp"}}},
             {"tcp,all", {}}});
    CHECK(read("TLS", R"("sm","tcp")").transports.to_string() == "sm,tcp");
    refuses("TLS",
            {"^", ",", "sm,^tcp", "\"sm,tcp", "TLS=sm", "mlx5_[0", "$TLS", "\u201csm\u201d"});
}

TEST_CASE("a list of devices allows what it matches", "[config]") {
    const std::pair<const char*, const char*> cases[] = {
        {"all", "mlx5_0:1 mlx5_0:2 mlx5_1:1 mlx5_10:1 eth0 docker0 enP1s0 "},
        {"mlx5_0:1", "mlx5_0:1 "},
        {"mlx5_0", "mlx5_0:1 mlx5_0:2 "},
        {"mlx5_1", "mlx5_1:1 "},
        {"mlx5_0:1,mlx5_1:1", "mlx5_0:1 mlx5_1:1 "},
        {"ETH0,enP1s0", "eth0 enP1s0 "},
        {"^docker0", "mlx5_0:1 mlx5_0:2 mlx5_1:1 mlx5_10:1 eth0 enP1s0 "},
        {"mlx5_*", "mlx5_0:1 mlx5_0:2 mlx5_1:1 mlx5_10:1 "},
        {"mlx5_[0-3]:1", "mlx5_0:1 mlx5_1:1 "},
        {"mlx5_[1,3],eth0", "mlx5_1:1 eth0 "},
        {"^all", ""}};
    for (const auto& [text, expected] : cases) {
        const config::NameList list = read("NET_DEVICES", text).devices;
        std::string allowed;
        for (const char* device :
             {"mlx5_0:1", "mlx5_0:2", "mlx5_1:1", "mlx5_10:1", "eth0", "docker0", "enP1s0"})
            if (list.allows(device))
                allowed.append(device).push_back(' ');
        CAPTURE(text);
        CHECK(allowed == expected);
    }
}

TEST_CASE("sizes", "[config]") {
    accepts("LIMIT", &Sample::limit,
            {{"0", 0},
             {"8192", 8192},
             {"100b", 100},
             {"8K", 8192},
             {"32k", 32768},
             {"32kb", 32768},
             {"1M", 1 << 20},
             {"1 MB", 1 << 20},
             {"2MiB", 2 << 20},
             {"1.5g", 3 << 29},
             {".5K", 512},
             {"inf", SIZE_MAX},
             {"-1", SIZE_MAX},
             {"auto", 1 << 20},
             {"", 1 << 20}});
    refuses("LIMIT", {"K", ".K", "-2", "8Q", "8KK", "8,192", "8.192", "1.2.3K", "8 192", "16384P",
                      "18446744073709551616"});
}

TEST_CASE("sizes with a range", "[config]") {
    accepts("CMA_SEG_SIZE", &Sample::segment, {{"4K", 4096}, {"1G", 1 << 30}, {"inf", 1 << 30}});
    refuses("CMA_SEG_SIZE", {"4095", "1025M"});
    accepts("BUFFER", &Sample::buffer, {{"auto", {}}, {"64", 64}, {"-1", 1 << 20}, {"", 8192}});
    refuses("BUFFER", {"63", "2M"});
}

TEST_CASE("thresholds", "[config]") {
    accepts("RNDV_THRESH", &Sample::threshold,
            {{"auto", {}},
             {"0", {0, 0}},
             {"1 MB", {1 << 20, 1 << 20}},
             {"inf", {SIZE_MAX, SIZE_MAX}},
             {"-1", {SIZE_MAX, SIZE_MAX}},
             {"intra:32kb,inter:128kb", {32 << 10, 128 << 10}},
             {"inter: inf, intra:auto", {{}, SIZE_MAX}},
             {"intra:8K", {8192, {}}},
             {"inter:1M,8K", {8192, 1 << 20}}});
    refuses("RNDV_THRESH", {"8,192", "intra:", "intro:8K", "intra:1,intra:2", ":8K", ","});
}

TEST_CASE("counts", "[config]") {
    accepts("CMA_TX_QUOTA", &Sample::quota,
            {{"7", 7}, {"010", 10}, {"0x10", 16}, {"inf", 1024}, {"-1", 1024}, {"auto", 1}});
    refuses("CMA_TX_QUOTA", {"0", "1025", "4294967297", "1.5", "-2", "0x", "two"});
}

TEST_CASE("times", "[config]") {
    accepts("KEEPALIVE_INTERVAL", &Sample::interval,
            {{"500us", 500us},
             {"1ms", 1ms},
             {"20s", 20s},
             {"20m", 20min},
             {"1.5", 1500ms},
             {"0.3 s", 300ms},
             {"2h", 2h},
             {"20000000.00us", 20s},
             {"0", 0s},
             {"inf", std::chrono::nanoseconds::max()}});
    refuses("KEEPALIVE_INTERVAL", {"s", "-2s", "1,5", "1 day", "9223372037", "99999999999h"});

    const auto bounded = config::syntax::time({1ms, 1h});
    CHECK_FALSE(bounded->parse("999us"));
    CHECK_FALSE(bounded->parse("61m"));
    CHECK(bounded->canonical("inf") == "inf");
}

TEST_CASE("booleans", "[config]") {
    for (const char* yes : {"y", "yes", "on", "1", "True"}) {
        accepts("PROTO_INFO", &Sample::info, {{yes, true}});
        accepts("HUGE_PAGES", &Sample::huge_pages, {{yes, true}});
    }
    for (const char* no : {"n", "no", "off", "0", "False"}) {
        accepts("PROTO_INFO", &Sample::info, {{no, false}});
        accepts("HUGE_PAGES", &Sample::huge_pages, {{no, false}});
    }
    accepts("HUGE_PAGES", &Sample::huge_pages, {{"auto", {}}, {"try", {}}});
    refuses("PROTO_INFO", {"2", "try", "maybe"});
}

TEST_CASE("choices, text and ports", "[config]") {
    accepts("RNDV_SCHEME", &Sample::scheme,
            {{"get_zcopy", test::Scheme::get}, {"put", test::Scheme::put}});
    CHECK(read("LABEL", " 'Two Words' ").label == "Two Words");
    refuses("LABEL", {"two\nlines"});
    accepts("TCP_PORT_RANGE", &Sample::ports,
            {{"0", {0, 0}},
             {"5000", {5000, 5000}},
             {"5000-5100", {5000, 5100}},
             {"5000 - 5100", {5000, 5100}}});
    refuses("TCP_PORT_RANGE", {"65536", "5100-5000", "5000-", "-1", "1-2-3"});
}

TEST_CASE("a refusal gives the variable, the value and what is accepted", "[config]") {
    const char* const cases[][3] = {
        {"CMA_SEG_SIZE", "8Q", "a size from 4K to 1G (bytes, or with K, M or G), inf or auto"},
        {"CMA_TX_QUOTA", "0", "a whole number from 1 to 1024, or inf"},
        {"KEEPALIVE_INTERVAL", "soon", "a time (seconds, or with ns, us, ms, s, m or h), or inf"},
        {"PROTO_INFO", "maybe", "y or n (or yes/no, on/off, true/false, 1/0)"},
        {"RNDV_SCHEME", "pull", "one of auto, get, get_zcopy, put"},
        {"TCP_PORT_RANGE", "x", "a port up to 65535, a range such as 5000-5100, or 0 for any port"},
        {"TLS", "^", "all, names or globs separated by commas, or ^ and a list of those to avoid"}};
    for (const auto& [name, value, accepted] : cases)
        CHECK_THROWS_WITH(
            read(name, value),
            ucs::format("{}=\"{}\" (ucp_config_modify): expected {}", name, value, accepted));
}
