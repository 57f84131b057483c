#include "tests/support/capture.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/sandbox.hpp"
#include "ucs/config/source.hpp"
#include "ucs/log.hpp"

#include <sys/wait.h>

#include <sstream>
#include <thread>

using namespace weft;
using ucs::log::Level;

namespace {

struct Logging : test::Sandbox {
    ~Logging() { ucs::log::configure({}); }

    void configure(const std::string& variable, const std::string& value) const {
        set(variable, value);
        ucs::log::configure(ucs::config::Source::load());
    }
};

std::string line(std::string_view text, pid_t pid = ::getpid()) {
    return ucs::format("weft[{}]: {}\n", pid, text);
}

} // namespace

TEST_CASE("by default warnings go to stderr, and lower levels evaluate nothing", "[log]") {
    const test::Capture err;
    int evaluated = 0;
    errno = EAGAIN;
    WEFT_LOG(warn, "{} of {}", 1, "two");
    CHECK(errno == EAGAIN);
    WEFT_LOG(diag, "{}", ++evaluated);
    ucs::log::report("traffic {shm}");
    CHECK(err.text() == line("warn: 1 of two") + line("traffic {shm}"));
    CHECK(evaluated == 0);
}

TEST_CASE("text with line ends stays on one line", "[log]") {
    const test::Capture err;
    WEFT_LOG(error, "{}", "a\nweft[1]: b\r\x1b[2J");
    CHECK(err.text() == line(R"(error: a\nweft[1]: b\r\x1b[2J)"));
}

TEST_CASE_METHOD(Logging, "LOG_LEVEL takes UCX's names in any case", "[log]") {
    using enum Level;
    const std::pair<const char*, Level> levels[] = {
        {"fatal", fatal}, {"error", error}, {"WARN", warn}, {"diag", diag}, {"Info", info},
        {"debug", debug}, {"trace", trace}, {"req", req},   {"DATA", data}, {"async", data},
        {"func", data},   {"poll", data},   {"", warn}};
    for (const auto& [name, level] : levels) {
        CAPTURE(name);
        configure("UCX_LOG_LEVEL", name);
        CHECK(ucs::log::threshold == level);
    }
    CHECK_THROWS_WITH(configure("UCX_LOG_LEVEL", "loud"),
                      "UCX_LOG_LEVEL=\"loud\": expected one of fatal, error, warn, warning, diag, "
                      "info, debug, trace, req, data, async, func, poll");
}

TEST_CASE_METHOD(Logging, "LOG_FILE names a stream", "[log]") {
    const auto [name, fd] = GENERATE(std::pair("stdout", 1), std::pair("STDERR", 2));
    configure("WEFT_LOG_FILE", name);
    std::string text;
    {
        const test::Capture stream(fd);
        WEFT_LOG(warn, "here");
        text = stream.text();
    }
    CHECK(text == line("warn: here"));
}

TEST_CASE_METHOD(Logging, "LOG_FILE names a file to append to", "[log]") {
    char host[256] = {};
    ::gethostname(host, sizeof host - 1);
    const std::string_view full = host;
    const std::string name = ucs::format("run.{}.{}.log", full.substr(0, full.find('.')), getpid());
    write(name, "earlier\n");

    configure("WEFT_LOG_FILE", "run.%h.%p.log");
    WEFT_LOG(warn, "first");
    configure("WEFT_LOG_FILE", "100%.log");
    WEFT_LOG(warn, "second");
    CHECK(read(name) == "earlier\n" + line("warn: first"));
    CHECK(read("100%.log") == line("warn: second"));

    for (const auto& fd : std::filesystem::directory_iterator("/proc/self/fd"))
        if (std::filesystem::read_symlink(fd).filename() == "100%.log")
            CHECK(::fcntl(std::stoi(fd.path().filename()), F_GETFD) == FD_CLOEXEC);
}

TEST_CASE_METHOD(Logging, "a log file that can't be opened changes nothing", "[log]") {
    set("WEFT_LOG_LEVEL", "data");
    CHECK_THROWS_WITH(configure("UCX_LOG_FILE", "no/log"),
                      "UCX_LOG_FILE=\"no/log\": cannot open \"no/log\": No such file or directory; "
                      "expected stderr, stdout or a file that can be written");
    CHECK(ucs::log::threshold == Level::warn);
}

TEST_CASE_METHOD(Logging, "no line is torn or lost while the file is switched", "[log]") {
    constexpr int threads = 4;
    constexpr int lines = 200;
    const std::string filler(300, 'x');
    configure("WEFT_LOG_FILE", "a.log");
    {
        std::jthread writers[threads];
        for (std::jthread& writer : writers)
            writer = std::jthread([&] {
                for (int i = 0; i < lines; ++i)
                    WEFT_LOG(warn, "{}", filler);
            });
        for (int i = 0; i < 50; ++i)
            configure("WEFT_LOG_FILE", i % 2 ? "a.log" : "b.log");
    }
    std::istringstream all(read("a.log") + read("b.log"));
    int whole = 0;
    for (std::string text; std::getline(all, text);)
        whole += text + '\n' == line("warn: " + filler);
    CHECK(whole == threads * lines);
}

TEST_CASE("a forked child logs under its own id, even during exit", "[log]") {
    const test::Capture err;
    WEFT_LOG(warn, "parent");
    const pid_t child = ::fork();
    if (child == 0) {
        std::atexit([] {
            WEFT_LOG(warn, "child");
            ::_exit(0);
        });
        std::exit(1);
    }
    ::waitpid(child, nullptr, 0);
    CHECK(err.text() == line("warn: parent") + line("warn: child", child));
}
