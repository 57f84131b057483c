#include "tests/field/census.hpp"

#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace weft::test {

namespace {

std::size_t count_lines(const char* path) {
    std::ifstream file(path);
    expect(file.is_open(), path);
    return std::count(std::istreambuf_iterator<char>(file), {}, '\n');
}

} // namespace

std::set<int> open_descriptors() {
    std::set<int> all;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
        all.insert(std::stoi(entry.path().filename()));
    std::erase_if(all, [](int fd) { return ::fcntl(fd, F_GETFD) < 0; }); // the listing's own
    return all;
}

std::size_t count_mappings() {
    return count_lines("/proc/self/maps");
}

std::size_t heap_in_use() {
    const struct mallinfo2 heap = ::mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

std::size_t count_segments() {
    return count_lines("/proc/sysvipc/shm") - 1;
}

void write_file(const std::string& path, const std::string& text) {
    expect(static_cast<bool>(std::ofstream(path) << text << std::flush), "to write " + path);
}

void enter_namespaces(int flags) {
    const std::string user = std::to_string(::geteuid());
    const std::string group = std::to_string(::getegid());
    flags |= ::geteuid() == 0 ? 0 : CLONE_NEWUSER;
    expect(::unshare(flags) == 0, "new namespaces");
    if ((flags & CLONE_NEWUSER) != 0) {
        write_file("/proc/self/setgroups", "deny");
        write_file("/proc/self/uid_map", "0 " + user + " 1");
        write_file("/proc/self/gid_map", "0 " + group + " 1");
    }
    if ((flags & CLONE_NEWNS) != 0)
        expect(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0, "private mounts");
}

bool can_unshare(int flags) {
    if (Child([&](const SideChannel&) { enter_namespaces(flags); }).succeeded())
        return true;
    WARN("skipped: this user can't make the namespaces");
    return false;
}

} // namespace weft::test
