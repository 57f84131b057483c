#pragma once

#include "ucp/wire/atomic_op.hpp"
#include "ucs/slot_map.hpp"
#include "uct/channel.hpp"

namespace weft::ucp {

/// Names a mapped region on the wire: an index, and random bits that a later region won't have.
enum class RegionId : std::uint64_t { none = 0 };

} // namespace weft::ucp

/// The messages between two workers. Each is a kind, one of the headers below and a payload.
/// Numbers are little-endian, and ids are `SlotId`s that the receiver looks up and never trusts.
namespace weft::ucp::wire {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

constexpr std::uint32_t version = 7;

enum class Kind : uct::Kind {
    hello,
    quit,
    lost,
    received,
    probe,
    credit,
    tag_whole,
    tag_first,
    tag_offer,
    am_whole,
    am_first,
    am_offer,
    more,
    abort,
    accept,
    data,
    invite,
    revoke,
    done,
    put,
    get,
    atomic,
    confirm,
    share,
    fetched,
    confirmed,
    stream,
    stream_credit,
    join,
    hangup,
    borrow,
    lent,
    put_stripe,
    put_strided,
    get_strided,
    put_list,
    get_list,
    matched,
    got,
    refused,
};
static_assert(static_cast<uct::Kind>(Kind::refused) < uct::first_transport_kind);

/// Whether a message is part of a one-sided operation that its target serves without client code.
constexpr bool is_for_target(Kind kind) noexcept {
    return kind == Kind::put || kind == Kind::put_stripe || kind == Kind::get ||
           kind == Kind::put_strided || kind == Kind::get_strided || kind == Kind::put_list ||
           kind == Kind::get_list || kind == Kind::atomic || kind == Kind::confirm;
}

/// The first message on a channel, in each direction. Its layout holds for every version.
struct Hello {
    static constexpr Kind kind = Kind::hello;
    std::uint64_t worker;
    std::uint32_t version;
    std::uint32_t reserved;
};

/// Each side numbers the channels to a peer that it sends on, from one.
enum class ChannelNumber : std::uint32_t { none = 0 };

/// The payload of a hello, on a channel that can fail over. The sender's worker address follows,
/// unless the receiver is known to have it.
struct Greeting {
    std::uint64_t session;      ///< random; another if the sender gives up on this peer
    std::uint64_t peer_session; ///< the receiver's, or zero if the sender has not heard it
    ChannelNumber channel;
    std::uint32_t knows_address;
};

// Failover; see route/resync.hpp. Positions count as `weight` does.

/// The sender has stopped sending on a channel, and asks how much of that has arrived.
struct Lost {
    static constexpr Kind kind = Kind::lost;
    ChannelNumber channel;
    std::uint32_t planned; ///< nonzero if the channel works, and is left for a better one
    std::uint64_t awaited; ///< the position that it is sure to deliver up to
};

/// The answer. Nothing past `position` will be taken from that channel.
struct Received {
    static constexpr Kind kind = Kind::received;
    static constexpr std::uint64_t unknown = ~std::uint64_t{0};

    ChannelNumber channel;
    std::uint32_t reserved;
    std::uint64_t position;
    std::uint64_t awaited; ///< as in `Lost`, the other way; `unknown` if the hello never came
};

/// It is sent only to be acknowledged by the peer's host.
struct Probe {
    static constexpr Kind kind = Kind::probe;
    std::uint64_t reserved;
};

/// The sender has given up on this peer, and ignores whatever it sends.
struct Quit {
    static constexpr Kind kind = Kind::quit;
    std::int64_t status;
};

/// Lets the peer send `bytes` more of eager tagged data. With `throttled`, it must offer its
/// messages instead until the next credit.
struct Credit {
    static constexpr Kind kind = Kind::credit;
    std::uint32_t bytes;
    std::uint32_t throttled;
};

// Eager: one whole message, or a first fragment and `More` until `length` is reached. A sender
// finishes or aborts one fragmented message before it starts the next.

struct TagWhole {
    static constexpr Kind kind = Kind::tag_whole;
    std::uint64_t tag;
};

struct TagFirst {
    static constexpr Kind kind = Kind::tag_first;
    std::uint64_t tag;
    std::uint64_t length;
    ucs::SlotId sync; ///< gets `Matched` on a match, unless it is none
};

struct Matched {
    static constexpr Kind kind = Kind::matched;
    ucs::SlotId send;
};

struct AmEnvelope {
    /// `reply_to` names the receiver's endpoint as its ordinal plus one, or else:
    static constexpr std::uint32_t no_reply = 0;

    std::uint16_t id;
    std::uint16_t header_size;
    std::uint32_t reply_to;
};

/// The payload is the data, then the user's header.
struct AmWhole {
    static constexpr Kind kind = Kind::am_whole;
    AmEnvelope envelope;
};

/// The payload is the user's header. All the data follows in `More`.
struct AmFirst {
    static constexpr Kind kind = Kind::am_first;
    AmEnvelope envelope;
    std::uint64_t length;
};

struct More {
    static constexpr Kind kind = Kind::more;
    std::uint64_t offset;
};

struct Abort {
    static constexpr Kind kind = Kind::abort;
    std::uint64_t reserved;
};

// Rendezvous: the sender offers. The receiver either accepts and gets `Data`, or reads the
// exposed buffer itself and perhaps invites the sender to write a part.

struct Offer {
    static constexpr std::uint32_t is_exposed =
        1; ///< `buffer` is valid, and the sender waits for `Done`
    static constexpr std::uint32_t may_assist = 2;
    static constexpr std::uint32_t queued = 4;    ///< earlier offers are still open
    static constexpr std::uint32_t scattered = 8; ///< the buffer's pieces are small
    static constexpr std::uint32_t has_rails =
        16; ///< the receiver may not have heard from them yet
    static constexpr std::uint32_t push_is_faster = 32; ///< than a read, however long it is
    static constexpr std::uint32_t short_pieces = 64;   ///< so that a push is faster even at first

    ucs::SlotId send;
    std::uint64_t length;
    std::uint32_t flags;
    ChannelNumber exposed_on; ///< The offer may come on another channel, if that one fails.
    uct::RemoteBuffer buffer;
};

struct TagOffer {
    static constexpr Kind kind = Kind::tag_offer;
    std::uint64_t tag;
    Offer offer;
};

/// The payload is the user's header.
struct AmOffer {
    static constexpr Kind kind = Kind::am_offer;
    AmEnvelope envelope;
    Offer offer;
};

/// Asks for the data from `offset` on. It replaces any earlier acceptance of the same offer.
struct Accept {
    static constexpr Kind kind = Kind::accept;
    ucs::SlotId send;
    ucs::SlotId receive;
    std::uint64_t offset;
    std::uint64_t any_order; ///< nonzero if the data may be striped over several channels
};

struct Data {
    static constexpr Kind kind = Kind::data;
    ucs::SlotId receive;
    std::uint64_t offset;
};

struct Invite {
    static constexpr Kind kind = Kind::invite;
    ucs::SlotId send;
    uct::RemoteBuffer target;
};

/// Sent on a rail, it asks the sender to expose its buffer there too. The answer comes on the same
/// rail, or not at all.
struct Borrow {
    static constexpr Kind kind = Kind::borrow;
    ucs::SlotId send;
    ucs::SlotId receive;
};

struct Lent {
    static constexpr Kind kind = Kind::lent;
    ucs::SlotId receive;
    uct::RemoteBuffer buffer;
};

/// The rest of the data will never come.
struct Revoke {
    static constexpr Kind kind = Kind::revoke;
    ucs::SlotId receive;
    std::int64_t status;
};

/// The receiver needs nothing more from this send.
struct Done {
    static constexpr Kind kind = Kind::done;
    ucs::SlotId send;
    std::int64_t status;
};

// One-sided operations, where the origin can't reach the memory itself. A refusal is `Refused`
// if a request waits for an answer, and otherwise comes with the next `Confirmed`.

/// Each fragment stands alone.
struct Put {
    static constexpr Kind kind = Kind::put;
    RegionId region;
    std::uint64_t address;
};

/// The same on a rail, and so in no order with the lane. The target counts its bytes for `Confirm`.
struct PutStripe {
    static constexpr Kind kind = Kind::put_stripe;
    RegionId region;
    std::uint64_t address;
};

/// The answer is `Got`.
struct Get {
    static constexpr Kind kind = Kind::get;
    RegionId region;
    std::uint64_t address;
    ucs::SlotId receive;
    std::uint64_t length;
    std::uint64_t any_order; ///< nonzero if the answer may be striped over several channels
};

/// The payload is an encoded `Layout`, then its bytes from `offset`. Each fragment stands alone.
struct PutStrided {
    static constexpr Kind kind = Kind::put_strided;
    RegionId region;
    std::uint64_t address;
    std::uint64_t offset;
    std::uint64_t layout_size;
};

/// The payload is an encoded `Layout`, and the answer is `Got`.
struct GetStrided {
    static constexpr Kind kind = Kind::get_strided;
    RegionId region;
    std::uint64_t address;
    ucs::SlotId receive;
};

/// Some bytes of a region, never none.
struct Piece {
    std::uint64_t address;
    std::uint64_t length;
};

/// The payload is any number of `Piece`s, each followed by its bytes. Each message stands alone.
struct PutList {
    static constexpr Kind kind = Kind::put_list;
    RegionId region;
};

/// The payload is one or more `Piece`s. The answer is `Got`, with their bytes from `offset` on.
struct GetList {
    static constexpr Kind kind = Kind::get_list;
    RegionId region;
    ucs::SlotId receive;
    std::uint64_t offset;
};

struct Atomic {
    static constexpr Kind kind = Kind::atomic;
    RegionId region;
    std::uint64_t address;
    ucs::SlotId receive; ///< gets `Fetched`, unless it is none
    AtomicOp op;
};

/// Bytes that a get has asked for: the next ones, unless it takes any order.
struct Got {
    static constexpr Kind kind = Kind::got;
    ucs::SlotId receive;
    std::uint64_t offset;
};

/// The memory is not mapped, or not for this access.
struct Refused {
    static constexpr Kind kind = Kind::refused;
    ucs::SlotId receive;
};

struct Fetched {
    static constexpr Kind kind = Kind::fetched;
    ucs::SlotId receive;
    std::uint64_t value;
};

/// Invites the target to do part of a single copy that the origin has begun.
struct Share {
    static constexpr Kind kind = Kind::share;
    RegionId region;
    std::uint64_t address;
    std::uint64_t length;
    std::uint64_t is_put;
    uct::RemoteBuffer buffer;
};

/// Asks for `Confirmed` with the same count, once all earlier operations are done and answered.
struct Confirm {
    static constexpr Kind kind = Kind::confirm;
    std::uint64_t count;
    std::uint64_t striped; ///< the bytes of every `PutStripe` so far, which have to arrive first
};

struct Confirmed {
    static constexpr Kind kind = Kind::confirmed;
    std::uint64_t count;
    std::int64_t status;
};

// Streams. An endpoint is always named by its ordinal at the receiver of the message.

struct Stream {
    static constexpr Kind kind = Kind::stream;
    std::uint64_t endpoint;
    std::uint64_t offset; ///< in the send; the receiver has no use for it
};

struct StreamCredit {
    static constexpr Kind kind = Kind::stream_credit;
    std::uint64_t bytes;
};

// Connections through a listener; see connect/introduction.hpp.

struct Join {
    static constexpr Kind kind = Kind::join;
    std::uint64_t ticket;
    std::uint64_t endpoint; ///< the client's own, unlike elsewhere
};

/// That endpoint's partner has been closed.
struct Hangup {
    static constexpr Kind kind = Kind::hangup;
    std::uint64_t endpoint;
};

template <class... Kinds>
constexpr bool is_among(uct::Kind kind, Kinds... kinds) noexcept {
    return ((kind == static_cast<uct::Kind>(kinds)) || ...);
}

/// These headers end in the position of their payload, so such a message may be cut anywhere.
constexpr bool is_divisible(uct::Kind kind) noexcept {
    return is_among(kind, Kind::more, Kind::data, Kind::put, Kind::put_stripe, Kind::got,
                    Kind::stream);
}

template <class T>
concept Divisible = is_divisible(static_cast<uct::Kind>(T::kind));

/// A cut is made at a multiple of this where there is a choice, so that it splits no element.
constexpr std::size_t cutting_grain = 256;
static_assert(cutting_grain <= uct::least_max_payload);

/// How far a message advances the position in its channel. Cutting it doesn't change the sum.
constexpr std::uint64_t weight(uct::Kind kind, std::size_t payload_size) noexcept {
    return is_divisible(kind) && payload_size != 0 ? payload_size : 1;
}

/// Whether a message means something only on the channel that it was sent on.
constexpr bool is_tied_to_channel(uct::Kind kind) noexcept {
    return is_among(kind, Kind::hello, Kind::lost, Kind::received, Kind::probe, Kind::borrow,
                    Kind::lent);
}

template <class T>
concept Header = ucs::Plain<T> && sizeof(T) <= uct::max_header&& requires {
    T::kind;
};

/// A status from a peer, which may have sent any number.
inline ucs::Status status_from(std::int64_t number) noexcept {
    return number <= 0 && number > UCS_ERR_LAST ? static_cast<ucs::Status>(number)
                                                : UCS_ERR_IO_ERROR;
}

} // namespace weft::ucp::wire
