#include "tests/support/capture.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/sample_settings.hpp"
#include "tests/support/sandbox.hpp"
#include "ucs/config/file.hpp"
#include "ucs/log.hpp"
#include "ucs/profile/profile.hpp"

#include <sys/stat.h>

using namespace weft;
using test::Sandbox;
using ucs::config::Source;

namespace {

std::string value_of(const Source& source, std::string_view name) {
    const auto* entry = source.find(name);
    return entry ? entry->value : "(default)";
}

std::string utf16(std::u16string_view text, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : text)
        for (const bool high : {big_endian, !big_endian})
            bytes += static_cast<char>(high ? unit >> 8 : unit);
    return bytes;
}

} // namespace

TEST_CASE_METHOD(Sandbox, "each place wins over those before it", "[config]") {
    const auto winner = [] { return value_of(Source::load("MPI", "extra.conf"), "TLS"); };
    set("HOME", path("home"));
    set("UCX_CONFIG_DIR", path("ucx"));
    set("WEFT_CONFIG_DIR", path("weft"));
    CHECK(winner() == "(default)");

    for (const std::string file : {"home/ucx.conf", "home/weft.conf", "ucx/ucx.conf",
                                   "weft/ucx.conf", "ucx.conf", "weft.conf", "extra.conf"}) {
        write(file, "MPI_WEFT_TLS=" + file);
        CHECK(winner() == file);
    }
    for (const char* variable : {"UCX_TLS", "WEFT_TLS", "MPI_UCX_TLS", "MPI_WEFT_TLS"}) {
        set(variable, variable);
        CHECK(winner() == variable);
    }
    CHECK(value_of(Source::load(), "TLS") == "WEFT_TLS");
    CHECK(value_of(Source::load("OSHMEM"), "TLS") == "WEFT_TLS");

    const Source loaded = Source::load("MPI");
    Source modified = loaded;
    modified.set("ucx_tls", "modified");
    CHECK(value_of(modified, "TLS") == "modified");
    CHECK(value_of(loaded, "TLS") == "MPI_WEFT_TLS");
}

TEST_CASE_METHOD(Sandbox, "an empty value restores the default", "[config]") {
    write("ucx.conf", "UCX_TLS=tcp");
    set("UCX_TLS", "");
    CHECK(value_of(Source::load(), "TLS") == "(default)");
}

TEST_CASE_METHOD(Sandbox, "a file is read as people write it", "[config]") {
    write("weft.conf", "\ufeff# comment\r\n"
                       "; comment\r\n"
                       "\r\n"
                       "WEFT_A=weft\r\n"
                       "UCX_A=ucx\r\n"
                       "  b = first\n"
                       "B: last  # comment\r"
                       "export UCX_C=\"in # quotes\" ; comment\n"
                       "D=a#b\n"
                       "E= # comment\n"
                       "OSHMEM_UCX_F=theirs\n"
                       "[Some CPU]\n"
                       "CPU model=Some\n"
                       "UCX_F=skipped\n"
                       "[ Weft ] # comment\n"
                       "G=no line end");
    const Source source = Source::load("MPI");
    CHECK(value_of(source, "A") == "weft");
    CHECK(value_of(source, "B") == "last");
    CHECK(value_of(source, "C") == "in # quotes");
    CHECK(value_of(source, "D") == "a#b");
    CHECK(value_of(source, "E") == "(default)");
    CHECK(value_of(source, "F") == "(default)");
    CHECK(source.find("G")->cite() == "G=\"no line end\" (./weft.conf:16)");
    CHECK(value_of(Source::load("OSHMEM"), "F") == "theirs");
}

TEST_CASE_METHOD(Sandbox, "no line of a file is cut short or joined to another", "[config]") {
    const std::string longest(ucs::config::max_file_size - 2, 'x');
    write("weft.conf", "A=" + longest);
    CHECK((value_of(Source::load(), "A") == longest));

    write("weft.conf", "# " + std::string(300, '-') +
                           " A=comment\n"
                           "B='quoted ; text'\n"
                           "    C=mlx5_0:1\n"
                           "D=a;b\n"
                           "\ufeffE=\u00e9\u20ac\U0001F9F5\n"
                           "F=#name\n"
                           "[other]\n"
                           "free text\n"
                           "  [ucx]\n"
                           "G=last\n");
    const Source source = Source::load();
    CHECK(value_of(source, "A") == "(default)");
    CHECK(value_of(source, "B") == "quoted ; text");
    CHECK(value_of(source, "C") == "mlx5_0:1");
    CHECK(value_of(source, "D") == "a;b");
    CHECK(value_of(source, "E") == "\u00e9\u20ac\U0001F9F5");
    CHECK(value_of(source, "F") == "#name");
    CHECK(value_of(source, "G") == "last");
}

TEST_CASE_METHOD(Sandbox, "a file that is not UTF-8 is refused as such", "[config]") {
    const std::u16string_view text = u"\ufeffUCX_TLS=tcp\r\n";
    for (const std::string& bytes :
         {utf16(text, false), utf16(text, true), utf16(text.substr(1), false),
          utf16(text.substr(1), true), std::string("UCX_LOG_FILE=caf\xe9.log\n")}) {
        write("weft.conf", bytes);
        CHECK_THROWS_WITH(Source::load(), "./weft.conf: cannot read settings: the file is not "
                                          "UTF-8; save it as UTF-8, or convert it with iconv");
    }
}

TEST_CASE_METHOD(Sandbox, "only regular files are picked up", "[config]") {
    std::filesystem::create_directory("ucx.conf");
    REQUIRE(::mkfifo("weft.conf", 0600) == 0);
    CHECK(value_of(Source::load(), "TLS") == "(default)");
    CHECK_THROWS_WITH(Source::load({}, "ucx.conf"),
                      "ucx.conf: cannot read settings: Is a directory");
}

TEST_CASE_METHOD(Sandbox, "a bad file is refused with the place", "[config]") {
    write("weft.conf", "\nUCX_TLS sm\n");
    CHECK_THROWS_WITH(Source::load(), "./weft.conf:2: cannot read \"UCX_TLS sm\": expected "
                                      "NAME=value, [section] or # comment");
    write("weft.conf", "A=1\n[weft\nB=2\n");
    CHECK_THROWS_WITH(Source::load(), Catch::StartsWith("./weft.conf:2: cannot read \"[weft\""));
    write("weft.conf", std::string(ucs::config::max_file_size + 1, '#'));
    CHECK_THROWS_WITH(Source::load(), "./weft.conf: a settings file can be 1M at most");
}

TEST_CASE_METHOD(Sandbox, "a bad value is cited as it was typed", "[config]") {
    const auto check = [] { test::sample_table().check(Source::load("MPI")); };
    write("ucx.conf", "\r\n\r\nucx_rndv_scheme=pull\r\n");
    CHECK_THROWS_WITH(
        check(),
        "ucx_rndv_scheme=\"pull\" (./ucx.conf:3): expected one of auto, get, get_zcopy, put");
    set("MPI_UCX_RNDV_SCHEME", "a\tb");
    CHECK_THROWS_WITH(check(),
                      R"(MPI_UCX_RNDV_SCHEME="a\tb": expected one of auto, get, get_zcopy, put)");
}

TEST_CASE_METHOD(Sandbox, "the current folder's files name no file to write", "[config]") {
    write("own", "precious");
    write(GENERATE("weft.conf", "ucx.conf"),
          "WEFT_LOG_FILE=own\nMPI_UCX_LOG_FILE=own\nWEFT_PROFILE=own\nUCX_TLS=tcp\n");
    const test::Capture captured;
    const Source source = Source::load("MPI");
    ucs::log::configure(source);
    ucs::profile::configure(source);
    WEFT_LOG(error, "a message");
    CHECK(read("own") == "precious");
    CHECK(value_of(source, "TLS") == "tcp");
    CHECK_THAT(captured.text(), Catch::Contains("has no effect") && Catch::Contains("a message"));

    const auto log_file = [] {
        return ucs::log::settings_table().describe(Source::load())[1].value;
    };
    write("home/weft.conf", "WEFT_LOG_FILE=chosen");
    set("HOME", path("home"));
    CHECK(log_file() == "chosen");
    set("WEFT_CONFIG_DIR", ".");
    CHECK(log_file() == "own");
}

TEST_CASE_METHOD(Sandbox, "the current folder's links and others' files are passed over",
                 "[config]") {
    const test::Capture captured;
    write("elsewhere", "UCX_TLS=tcp");
    std::filesystem::create_symlink("elsewhere", "ucx.conf");
    write("weft.conf", "UCX_TLS=sm");
    if (GENERATE(false, true) && ::geteuid() == 0)
        REQUIRE((::chown("weft.conf", 1, 1) == 0 || ::chmod("weft.conf", 0666) == 0));
    else
        REQUIRE(::chmod("weft.conf", 0666) == 0);
    CHECK(value_of(Source::load(), "TLS") == "(default)");
    set("HOME", path(""));
    CHECK(value_of(Source::load(), "TLS") == "sm");
}
