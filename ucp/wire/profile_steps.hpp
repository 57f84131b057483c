#pragma once

#include "ucp/wire/messages.hpp"
#include "ucs/profile/profile.hpp"

/// What a profile calls the sending and the handling of each kind of message.
namespace weft::ucp::steps {

struct BothEnds {
    constexpr BothEnds(const char* send, const char* receive) noexcept
        : sending{send, ucs::profile::Category::protocol}, receiving{
                                                               receive,
                                                               ucs::profile::Category::protocol} {}

    ucs::profile::Step sending;
    ucs::profile::Step receiving;
};

inline constinit BothEnds eager{"send eager", "receive eager"};
inline constinit BothEnds offer{"send offer", "receive offer"};
inline constinit BothEnds acceptance{"send acceptance", "receive acceptance"};
inline constinit BothEnds data{"send data", "receive data"};
inline constinit BothEnds done{"send done", "receive done"};
inline constinit BothEnds stream{"send stream bytes", "receive stream bytes"};
inline constinit BothEnds put{"send put", "serve put"};
inline constinit BothEnds get{"send get", "serve get"};
inline constinit BothEnds atomic{"send atomic", "serve atomic"};
inline constinit BothEnds control{"send control", "receive control"};

[[gnu::const]] constexpr BothEnds& of(wire::Kind kind) noexcept {
    using wire::Kind;
    switch (kind) {
    case Kind::tag_whole:
    case Kind::tag_first:
    case Kind::am_whole:
    case Kind::am_first:
    case Kind::more: return eager;
    case Kind::tag_offer:
    case Kind::am_offer: return offer;
    case Kind::accept: return acceptance;
    case Kind::data:
    case Kind::got: return data;
    case Kind::done:
    case Kind::matched: return done;
    case Kind::stream: return stream;
    case Kind::put:
    case Kind::put_stripe:
    case Kind::put_list:
    case Kind::put_strided: return put;
    case Kind::get:
    case Kind::get_list:
    case Kind::get_strided: return get;
    case Kind::atomic: return atomic;
    default: return control;
    }
}

} // namespace weft::ucp::steps
