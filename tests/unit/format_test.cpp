#include "tests/support/catch.hpp"
#include "ucs/error.hpp"
#include "ucs/format.hpp"

#include <cerrno>
#include <cstdint>

using namespace weft;

TEST_CASE("a size prints in the largest unit that is exact", "[format]") {
    CHECK(ucs::format_size(0) == "0");
    CHECK(ucs::format_size(100) == "100");
    CHECK(ucs::format_size(8192) == "8K");
    CHECK(ucs::format_size(8193) == "8193");
    CHECK(ucs::format_size(1536 << 10) == "1536K");
    CHECK(ucs::format_size(std::size_t{1} << 50) == "1024T");
    CHECK(ucs::format_size(SIZE_MAX) == "inf");
}

TEST_CASE("quoting shows what can't be seen", "[format]") {
    CHECK(ucs::quoted("") == R"("")");
    CHECK(ucs::quoted("a\"b\\c\r\n\x1b") == R"("a\"b\\c\r\n\x1b")");
    CHECK(ucs::quoted("\u00b5s") == "\"\u00b5s\"");
}

TEST_CASE("an error carries a status and a formatted message", "[format]") {
    const ucs::Error error(UCS_ERR_IO_ERROR, "{}: {}", std::string("a"), ucs::errno_text(ENOENT));
    CHECK(error.status() == UCS_ERR_IO_ERROR);
    CHECK(std::string(error.what()) == "a: No such file or directory");
}
