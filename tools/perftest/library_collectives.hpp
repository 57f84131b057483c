#pragma once

#include "tools/perftest/session.hpp"

#include <weft/communicator.h>

namespace weft::perftest {

/// Tagged messages between the ranks of a session. Those of one rank match in order.
ucs_status_ptr_t send_to(const Session& session, unsigned rank, const void* data,
                         std::size_t size) noexcept;
ucs_status_ptr_t receive_from(const Session& session, unsigned rank, void* data,
                              std::size_t size) noexcept;

/// Weft's collectives among a session's ranks, as an MPI library would run them.
class LibraryCollectives {
public:
    /// False on UCX.
    static bool exist() noexcept;

    /// The session must have connected to all ranks.
    explicit LibraryCollectives(Session& session);
    ~LibraryCollectives();
    LibraryCollectives(const LibraryCollectives&) = delete;
    LibraryCollectives& operator=(const LibraryCollectives&) = delete;

    void run(const weft_collective_t& collective) const;

private:
    Session& session_;
    weft_engine_h engine_ = nullptr;
    weft_communicator_h communicator_ = nullptr;
};

} // namespace weft::perftest
