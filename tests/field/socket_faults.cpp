#include "tests/field/socket_faults.hpp"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace weft::test::socket_faults {

namespace {

std::atomic<Call> failing = Call::none;
std::atomic<int> failing_with = 0;
std::atomic<long> calls_to_grant = 0;
std::atomic<bool> any_call_failed = false;

template <class... Args>
int make(Call call, long number, Args... args) {
    if (call == Call::none || call != failing || calls_to_grant-- > 0)
        return static_cast<int>(::syscall(number, args...));
    any_call_failed = true;
    errno = failing_with;
    return -1;
}

} // namespace

void fail(Call call, int error, long granted) {
    failing = Call::none;
    if (call == Call::none)
        return;
    failing_with = error;
    calls_to_grant = granted;
    failing = call;
}

bool has_failed_any() {
    return any_call_failed;
}

// By their symbols, so that they don't redeclare what libc's headers have.
int our_socket(int family, int type, int protocol) asm("socket");
int our_connect(int socket, const void* address, unsigned size) asm("connect");
int our_accept(int socket, void* address, unsigned* size, int flags) asm("accept4");
int our_epoll_ctl(int set, int operation, int fd, epoll_event* event) asm("epoll_ctl");

int our_socket(int family, int type, int protocol) {
    return make(Call::socket, SYS_socket, family, type, protocol);
}

int our_connect(int socket, const void* address, unsigned size) {
    return make(Call::connect, SYS_connect, socket, address, size);
}

int our_accept(int socket, void* address, unsigned* size, int flags) {
    return make(Call::accept, SYS_accept4, socket, address, size, flags);
}

int our_epoll_ctl(int set, int operation, int fd, epoll_event* event) {
    return make(operation == EPOLL_CTL_ADD ? Call::epoll_add : Call::none, SYS_epoll_ctl, set,
                operation, fd, event);
}

} // namespace weft::test::socket_faults
