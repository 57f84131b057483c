#include "tests/support/capture.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/sample_settings.hpp"
#include "tests/support/sandbox.hpp"
#include "ucs/config/unknown.hpp"
#include "ucs/error.hpp"

#include <random>

using namespace weft;
using test::Sandbox;
using ucs::config::NameClass;
using ucs::config::Source;
namespace config = ucs::config;

namespace {

struct Quota {
    unsigned value;
};

const config::Table<Quota>& quota_table() {
    static const config::Table<Quota> table{
        "Single copy",
        "CMA_",
        {config::count("TX_QUOTA", &Quota::value, "0x2", "Segments per turn.", {1, 8})
             .inherits("TX_QUOTA")}};
    return table;
}

std::string printed(const config::TableBase* table, const Source& source, bool with_help,
                    bool comment_defaults) {
    const test::Capture err;
    config::print({&table, 1}, source, stderr, with_help, comment_defaults);
    return err.text();
}

struct Names : Sandbox {
    const config::TableBase* tables[2] = {&test::sample_table(), &config::general_table()};
};

} // namespace

TEST_CASE_METHOD(Sandbox, "a setting takes its own value, its parent's or its default",
                 "[config]") {
    const auto quota = [] { return quota_table().read(Source::load()).value; };
    CHECK(quota() == 2);
    set("WEFT_TX_QUOTA", "3");
    CHECK(quota() == 3);
    set("WEFT_TX_QUOTA", "9");
    CHECK_THROWS_WITH(quota(), "WEFT_TX_QUOTA=\"9\", inherited by CMA_TX_QUOTA: expected a whole "
                               "number from 1 to 8, or inf");
    set("UCX_CMA_TX_QUOTA", "4");
    CHECK(quota() == 4);
}

TEST_CASE("a table refuses a default that it could not read", "[config]") {
    CHECK_THROWS_AS(
        config::Table<Quota>("Bad", "", {config::count("N", &Quota::value, "9", "Help.", {1, 8})}),
        ucs::Error);
}

TEST_CASE_METHOD(Sandbox, "settings print as a file", "[config]") {
    CHECK(printed(&quota_table(), Source::load(), false, false) == "WEFT_CMA_TX_QUOTA=2\n");
    CHECK(printed(&quota_table(), Source::load(), false, true) == "# WEFT_CMA_TX_QUOTA=2\n");
    write("ucx.conf", "UCX_TX_QUOTA=inf");
    CHECK(printed(&quota_table(), Source::load(), true, true) ==
          "#\n# Single copy\n#\n\n"
          "# Segments per turn.\n"
          "# Accepts: a whole number from 1 to 8, or inf\n"
          "# Default: WEFT_TX_QUOTA if set, else 2\n"
          "# Set by: UCX_TX_QUOTA (./ucx.conf:1)\n"
          "WEFT_CMA_TX_QUOTA=8\n\n");
}

TEST_CASE_METHOD(Sandbox, "whatever is accepted prints as a file that means the same", "[config]") {
    const std::vector<std::string_view> pieces = {
        "0", "1",  "7",   "64",   "4096", "999999999", ".",  "-",    ",",      " ",      "K",
        "m", "us", "inf", "auto", "y",    "get_zcopy", "^",  "all",  "intra:", "inter:", "*",
        "[", "]",  "#",   ";",    "'",    "=",         "\\", "mlx5", "\u00a0"};
    const auto& table = test::sample_table();
    std::mt19937 random(1);
    for (int round = 0; round < 200; ++round) {
        Source source;
        for (int attempt = 0; attempt < 100; ++attempt) {
            std::string text;
            for (auto n = 1 + random() % 4; n > 0; --n)
                text += pieces[random() % pieces.size()];
            const config::Setting& setting = table.settings()[random() % table.settings().size()];
            Source alone;
            alone.set(setting.name, text);
            if (setting.syntax->canonical(alone.entries().front().value))
                source.set(setting.name, text);
        }
        const std::string file = printed(&table, source, round % 2 == 0, round % 3 == 0);
        write("weft.conf", file);
        CAPTURE(file);
        REQUIRE(table.read(Source::load()) == table.read(source));
    }
}

TEST_CASE_METHOD(Names, "names are known, ignored or unknown", "[config]") {
    for (const char* name : {"TLS", "ucx_tls", "WEFT_CMA_TX_QUOTA", "TX_QUOTA"})
        CHECK(config::classify(tables, name) == NameClass::known);
    for (const char* name :
         {"MEMTYPE_CACHE", "MEM_EVENTS", "MEM_MMAP_HOOK_MODE", "MEM_MALLOC_HOOKS", "ERROR_SIGNALS",
          "HANDLE_ERRORS", "POSIX_USE_PROC_LINK", "PROTO_ENABLE", "UNIFIED_MODE", "IB_GID_INDEX",
          "RC_MLX5_TM_ENABLE", "MM_SEG_SIZE", "CUDA_IPC_CACHE", "UCX_CONFIG_DIR", "UCX_HOME",
          "UCX_VERSION", "WEFT_TEST_SEED"}) {
        CAPTURE(name);
        CHECK(config::classify(tables, name) == NameClass::ignored);
    }
    CHECK(config::classify(tables, "") == NameClass::unknown);
}

TEST_CASE_METHOD(Names, "a typo leads to the name that was meant", "[config]") {
    const char* const typos[][2] = {{"UCX_TSL", "TLS"},
                                    {"UCX_NET_DEVICE", "NET_DEVICES"},
                                    {"WEFT_RNDV_TRESH", "RNDV_THRESH"},
                                    {"UCX_RNDV_THRESHOLD", "RNDV_THRESH"},
                                    {"UCX_CMA_SEGSIZE", "CMA_SEG_SIZE"},
                                    {"UCX_TCP_PORTRANGE", "TCP_PORT_RANGE"},
                                    {"UCX_IB_GID_IDX", "IB_GID_INDEX"},
                                    {"UCX_MEMTYPE_CAHCE", "MEMTYPE_CACHE"}};
    for (const auto& [typo, meant] : typos) {
        CHECK(config::classify(tables, typo) == NameClass::unknown);
        CHECK(config::nearest_name(tables, typo) == meant);
    }
}

TEST_CASE_METHOD(Names, "an unknown variable gets one warning", "[config]") {
    const test::Capture err;
    set("UCX_TSL", "sm");
    set("UCX_MEM_EVENTS", "n");
    set("UCX_WARN_UNUSED_ENV_VARS", "n");
    config::warn_about_unknown(tables, Source::load());
    CHECK(err.text().empty());

    set("UCX_WARN_UNUSED_ENV_VARS", "");
    config::warn_about_unknown(tables, Source::load());
    config::warn_about_unknown(tables, Source::load());
    CHECK(err.text() == ucs::format("weft[{}]: warn: UCX_TSL=\"sm\" is not a setting and has no "
                                    "effect; the nearest is UCX_TLS\n",
                                    ::getpid()));
}
