#pragma once

/// This program stands in for the calls of libc that make connections, to have them fail.
namespace weft::test::socket_faults {

enum class Call { none, socket, connect, accept, epoll_add };

/// After `granted` more such calls, all fail with `error`, on any thread, until the next `fail`.
void fail(Call call, int error = 0, long granted = 0);
bool has_failed_any();

} // namespace weft::test::socket_faults
