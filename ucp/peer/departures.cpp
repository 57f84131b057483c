#include "ucp/peer/departures.hpp"

#include "ucp/peer/peer.hpp"

namespace weft::ucp {

bool Departures::settle(Peer& peer) noexcept {
    bool any = false;
    // Twice, since the newer sends may have left too. A callback may add more.
    for (int round = 0; round < 2 && !empty() && !uct::is_connecting(peer.channel()); ++round) {
        if (marked_.empty()) {
            marked_.splice(unmarked_);
            peer.paths.mark();
        }
        if (!peer.paths.has_sent_to_marks())
            break;
        ucs::List<Request, InQueue> gone;
        gone.splice(marked_);
        while (Request* request = gone.first())
            request->transfer.advance(*request);
        any = true;
    }
    return any;
}

} // namespace weft::ucp
