#include "tools/info/helper_process.hpp"

#include "ucs/error.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <thread>

namespace weft::info {

namespace {

ucs::Fd make_scratch_file() {
    ucs::Fd file(::memfd_create("weft_info", MFD_CLOEXEC));
    if (!file)
        throw ucs::Error(UCS_ERR_IO_ERROR, "memfd_create failed: {}", ucs::errno_text(errno));
    return file;
}

std::string contents_of(const ucs::Fd& file) {
    std::string all(std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0), '\0');
    all.resize(std::max<ssize_t>(::pread(file.get(), all.data(), all.size(), 0), 0));
    return all;
}

/// The log's messages, without the process id and the level that start each line.
Json messages_in(const std::string& log) {
    Json messages = Json::array();
    std::istringstream lines(log);
    for (std::string line; std::getline(lines, line);) {
        const std::size_t level = line.starts_with("weft[") ? line.find(": ") : std::string::npos;
        const std::size_t text = level == std::string::npos ? level : line.find(": ", level + 2);
        messages.push_back(text == std::string::npos ? line : line.substr(text + 2));
    }
    return messages;
}

} // namespace

HelperProcess::HelperProcess(const std::function<Json()>& work)
    : result_(make_scratch_file()), log_(make_scratch_file()) {
    std::fflush(nullptr);
    std::signal(SIGCHLD, SIG_DFL); // If it came ignored, there would be no status to wait for.
    if ((pid_ = ::fork()) < 0)
        throw ucs::Error(UCS_ERR_NO_RESOURCE, "fork failed ({}); raise `ulimit -u`",
                         ucs::errno_text(errno));
    if (pid_ > 0)
        return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(log_.get(), STDOUT_FILENO);
    ::dup2(log_.get(), STDERR_FILENO);
    Json outcome;
    try {
        outcome["result"] = work();
    } catch (const std::exception& error) {
        outcome = {{"error", error.what()}};
    }
    const std::string text = outcome.dump(-1, ' ', false, Json::error_handler_t::replace);
    ::_exit(::write(result_.get(), text.data(), text.size()) == std::ssize(text) ? 0 : 1);
}

HelperProcess::~HelperProcess() {
    if (pid_ <= 0)
        return;
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
}

Json HelperProcess::finish(ucs::Time deadline) {
    int status = 0;
    while (pid_ > 0 && ucs::now() < deadline) {
        if (::waitpid(pid_, &status, WNOHANG) == pid_)
            pid_ = 0;
        else
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    Json outcome;
    if (pid_ > 0)
        outcome["error"] = "it hangs; run with WEFT_LOG_LEVEL=debug to see where";
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
        outcome["error"] = "a seccomp profile killed it; dmesg names the system call to allow";
    else if (WIFSIGNALED(status))
        outcome["error"] = ucs::format("it was ended by signal {}", WTERMSIG(status));
    else if (status != 0)
        outcome["error"] = ucs::format("it exited with status {}", WEXITSTATUS(status));
    else
        outcome = Json::parse(contents_of(result_));
    outcome["log"] = messages_in(contents_of(log_));
    return outcome;
}

} // namespace weft::info
