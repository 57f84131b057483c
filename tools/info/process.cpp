#include "tools/info/process.hpp"

#include "ucs/error.hpp"
#include "ucs/inspector.hpp"
#include "ucs/net/abstract_address.hpp"

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace weft::info {

namespace {

constexpr timeval longest_wait{.tv_sec = 20};

/// The targets of the process's descriptors, such as `socket:[1234]`.
std::set<std::string> open_files(pid_t pid) {
    std::error_code error;
    const std::filesystem::directory_iterator files(ucs::format("/proc/{}/fd", pid), error);
    if (error == std::errc::no_such_file_or_directory)
        throw ucs::Error(UCS_ERR_NO_ELEM,
                         "there is no process {}; run this on the host where the rank runs", pid);
    if (error)
        throw ucs::Error(UCS_ERR_REJECTED, "can't look at process {}: {}; run this as its user",
                         pid, error.message());
    std::set<std::string> targets;
    for (const std::filesystem::directory_entry& file : files)
        targets.insert(std::filesystem::read_symlink(file, error));
    return targets;
}

/// The names of the inspectors' sockets that the process has open. A child has its parent's too.
std::set<std::string> inspector_names(pid_t pid) {
    const std::set<std::string> files = open_files(pid);
    std::set<std::string> names;
    std::ifstream table(ucs::format("/proc/{}/net/unix", pid));
    for (std::string row; std::getline(table, row);) {
        std::array<std::string, 8> columns;
        std::istringstream words(row);
        for (std::string& column : columns)
            words >> column;
        const std::string& inode = columns[6];
        const std::string& path = columns[7];
        if (path.starts_with("@" + std::string(ucs::Inspector::socket_prefix)) &&
            files.contains("socket:[" + inode + "]"))
            names.insert(path.substr(1));
    }
    return names;
}

/// Nothing if the socket is another process's.
std::optional<std::string> ask(const std::string& name, pid_t pid) {
    const ucs::Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
        ::setsockopt(socket.get(), SOL_SOCKET, option, &longest_wait, sizeof longest_wait);
    const ucs::net::AbstractAddress address(name);
    const auto stopped = [&] {
        return ucs::Error(UCS_ERR_TIMED_OUT,
                          "process {} doesn't answer; resume it if it is stopped", pid);
    };
    if (::connect(socket.get(), address.get(), address.size()) != 0)
        throw errno == EAGAIN
            ? stopped()
            : ucs::Error(UCS_ERR_UNREACHABLE,
                         "can't reach process {}: {}; if it is in a container, run this there too",
                         pid, ucs::errno_text(errno));
    ucred owner{};
    socklen_t size = sizeof owner;
    if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size) != 0 || owner.pid != pid)
        return std::nullopt;
    std::string text;
    std::array<char, 65536> buffer{};
    for (ssize_t count = 0; (count = ::read(socket.get(), buffer.data(), buffer.size())) != 0;) {
        if (count < 0)
            throw stopped();
        text.append(buffer.data(), count);
    }
    return text;
}

std::string tag_of(const Json& item) {
    if (!item.contains("tag"))
        return "";
    const std::string mask = item.contains("mask") ? " under mask " + item.value("mask", "") : "";
    if (!item.contains("mpi"))
        return "tag " + item.value("tag", "") + mask + ", ";
    const auto part = [&](const char* name) {
        const Json& value = item["mpi"][name];
        return value.is_null() ? "any" : value.dump();
    };
    // The source of a send is this rank itself.
    const std::string source =
        item.contains("operation") ? "" : ucs::format("from rank {}, ", part("source"));
    return ucs::format("tag {}, {}communicator {}, ", part("tag"), source, part("communicator"));
}

template <class Show>
void print_list(std::string_view indent, const Json& list, Show&& show) {
    for (const Json& item : list["oldest"])
        line("{}{:>6} s  {}", indent, item["age"].dump(), show(item));
    if (const auto more = list["count"].get<std::size_t>() - list["oldest"].size(); more != 0)
        line("{}and {} newer ones", indent, more);
}

void print_peer(const Json& peer) {
    std::string paths;
    for (const Json& path : peer["paths"])
        paths += ucs::format("{}{} ({})", paths.empty() ? "" : ", ", path.value("transport", ""),
                             path.value("role", ""));
    line("    {}: {}{}", peer.value("name", ""), paths.empty() ? "no path" : paths,
         peer["status"].is_null() ? "" : "; failed: " + peer.value("status", ""));
    for (const Json& sent : peer["sent"])
        line("      {} carried {} messages, {} bytes", sent.value("transport", ""),
             sent["messages"].dump(), sent["bytes"].dump());
    print_list("    ", peer["waiting"], [](const Json& item) {
        return ucs::format("{}: {}{} bytes; waits for {}", item.value("operation", ""),
                           tag_of(item), item["bytes"].dump(), item.value("for", ""));
    });
}

void print_worker(const Json& worker) {
    const std::string name = ucs::quoted(worker.value("name", ""));
    if (worker.contains("error"))
        return line("Worker {} can't be shown: {}", name, worker.value("error", ""));
    const auto away = worker["seconds_since_progress"].get<std::uint64_t>();
    line("Worker {}: {}", name,
         worker["asleep"] ? "it sleeps until something arrives"
         : away == 0      ? "the program is calling progress"
                          : ucs::format("the program last called progress {} s ago", away));
    line("  Posted receives: {}", worker["posted"]["count"].dump());
    print_list("  ", worker["posted"], [](const Json& item) {
        return ucs::format("{}up to {} bytes", tag_of(item), item["bytes"].dump());
    });
    line("  Messages that no receive has asked for: {}", worker["unexpected"]["count"].dump());
    print_list("  ", worker["unexpected"], [](const Json& item) {
        return ucs::format("{}{} bytes", tag_of(item), item["bytes"].dump());
    });
    line("  Peers: {}", worker["peers"].size());
    for (const Json& peer : worker["peers"])
        print_peer(peer);
}

} // namespace

Json process(pid_t pid) {
    for (const std::string& name : inspector_names(pid)) {
        const std::optional<std::string> text = ask(name, pid);
        if (!text)
            continue;
        Json workers = Json::parse(*text, nullptr, false);
        if (!workers.is_array())
            throw ucs::Error(UCS_ERR_REJECTED,
                             "process {} gave no answer; it answers only its own user, so run this "
                             "as that user",
                             pid);
        return {{"pid", pid}, {"workers", std::move(workers)}};
    }
    throw ucs::Error(UCS_ERR_NO_ELEM,
                     "process {} has no Weft worker, or has WEFT_INSPECT=n; give the id of a rank, "
                     "not of its launcher, and check that the job uses Weft",
                     pid);
}

void print_process(const Json& process) {
    const char* gap = "";
    for (const Json& worker : process["workers"]) {
        std::fputs(std::exchange(gap, "\n"), stdout);
        print_worker(worker);
    }
}

} // namespace weft::info
