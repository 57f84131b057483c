// A team's table, both ends of its handshake, and the control messages of a member that says
// anything at all.

#include "team/team.hpp"
#include "team/address_exchange.hpp"
#include "team/table.hpp"
#include "tests/fuzz/input.hpp"

#include <sys/socket.h>

#include <list>

namespace weft::fuzz {

namespace {

void read_table(Input& input) {
    try {
        for (const auto& [id, host_port] :
             team::parse_table(input.ConsumeRemainingBytesAsString())) {
            const team::HostPort again = team::HostPort::parse(host_port.to_string());
            insist(again.host == host_port.host && again.port == host_port.port,
                   "a site to read back");
            host_port.is_loopback();
        }
    } catch (const ucs::Error&) {
        // Refused.
    }
}

/// Each is derived once, since that is slow on purpose.
const team::SecretKey& key_of(std::string_view secret) {
    static const auto one = team::SecretKey::derive("one", {});
    static const auto other = team::SecretKey::derive("other", {});
    return secret == "one" ? one : other;
}

/// A caller and a guest, with a wire between them that damages what it carries.
void shake_hands(Input& input) {
    const auto secret = [&] { return input.PickValueInArray({"", "one", "other"}); };
    const std::string_view secrets[] = {secret(), secret()};
    const std::vector<std::byte> address(100, std::byte{7});
    std::vector<team::AddressExchange> ends;
    std::vector<ucs::Fd> sockets;
    std::vector<ucs::net::Handshake> handshakes;
    std::vector<ucs::Fd> wire;
    for (const bool is_guest : {false, true}) {
        std::array<int, 2> pair{};
        insist(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.data()) == 0, "sockets");
        handshakes.emplace_back(sockets.emplace_back(pair[0]).get(), team::team_preamble);
        ends.emplace_back(secrets[is_guest].empty() ? team::Proof::none : team::Proof::secret, 1,
                          is_guest ? address : ucs::Bytes());
        wire.emplace_back(pair[1]);
        ends.back().set_key(key_of(secrets[is_guest]));
    }
    using Progress = team::AddressExchange::Progress;
    std::array progress{Progress::waiting, Progress::waiting};
    for (int turn = 0; turn < 8; ++turn) {
        const int side = turn % 2;
        try {
            if (progress[side] == Progress::waiting)
                progress[side] = ends[side].step(handshakes[side]);
        } catch (const ucs::Error&) {
            // The refusal is still passed on to the other side.
            progress[side] = Progress::hung_up;
        }
        if (progress[0] == Progress::done) {
            const std::vector<std::byte> got = ends[0].guest_address();
            insist(secrets[0].empty() || (secrets[0] == secrets[1] && got == address),
                   "a secret to keep forgeries out");
            return;
        }
        std::vector<std::byte> bytes(8192);
        bytes.resize(std::max<ssize_t>(::recv(wire[side].get(), bytes.data(), bytes.size(), 0), 0));
        bytes = input.damage(bytes);
        ::send(wire[!side].get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
}

std::vector<std::byte> make_payload(Input& input, std::span<const std::uint64_t> likely,
                                    ucs::Bytes address) {
    std::vector<std::byte> payload;
    for (std::size_t items = input.below(12); items > 0; --items) {
        team::append(payload, input.word(likely));
        if (input.below(4) != 3)
            continue;
        team::append(payload, static_cast<weft_member_t>(input.below(4)));
        team::append(payload, static_cast<std::uint32_t>(address.size()));
        payload.insert(payload.end(), address.begin(), address.end());
    }
    return payload;
}

void take_controls(Input& input) {
    ucp_config_t* handle_of_config = nullptr;
    team::check(ucp_config_read(nullptr, nullptr, &handle_of_config));
    const team::OwnedConfig config(handle_of_config);
    team::check(ucp_config_modify(config.get(), "TLS", "self,posix"));
    // Only its worker is used, and never polled.
    team::Team rogue(config.get(), {});
    const std::vector<std::byte>& address = rogue.roster.self().address;
    const team::Incarnation rogue_id = rogue.roster.self().incarnation;
    team::Team victim(config.get(), {});
    const team::Incarnation victim_id = victim.roster.self().incarnation;
    auto* handle = reinterpret_cast<weft_team_h>(&victim);
    victim.roster.admit(
        std::vector<team::Roster::Entry>{{0, victim.roster.self().address}, {1, address}});
    team::PaddedAddress victim_address(victim.roster.self().address);
    const ucp_ep_params_t to_victim{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = victim_address.get()};
    ucp_ep_h endpoint = nullptr;
    team::check(ucp_ep_create(rogue.worker(), &to_victim, &endpoint));
    // An endpoint's first message can't be forced to complete at once. The victim ignores this one.
    team::free_request(ucp_am_send_nbx(endpoint, 0, nullptr, 0, nullptr, 0, nullptr));

    const std::array<std::uint64_t, 5> likely{0, rogue_id, victim_id,
                                              victim.groups.group(nullptr, 0)->id, 4096};
    const auto send_control = [&](const team::ControlHeader& header, ucs::Bytes payload) {
        const ucp_request_param_t at_once{.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
        return ucp_am_send_nbx(endpoint, 0, &header, sizeof header, payload.data(), payload.size(),
                               &at_once) == nullptr;
    };
    for (int i = 0; i < 20 && !input.empty(); ++i)
        send_control({input.word(likely), input.word(likely), input.word(likely), input.below(4),
                      static_cast<team::ControlHeader::Kind>(input.below(10)),
                      static_cast<std::uint16_t>(input.below(3)),
                      -static_cast<std::int32_t>(input.below(3))},
                     make_payload(input, likely, address));
    // This ends whatever waits for it.
    const team::ControlHeader removal{
        .sender = rogue_id, .subject = victim_id, .kind = team::ControlHeader::Kind::dropped};
    insist(send_control(removal, {}), "room for the last message");

    void* region = nullptr;
    if (input.ConsumeBool())
        weft_team_alloc(handle, 4096, nullptr, 0, &region);
    weft_team_barrier(handle, nullptr, 0);
    weft_team_remove(handle, 1);
    try {
        if (const auto entries = victim.roster.take_roster())
            victim.roster.admit(*entries);
        victim.roster.take_admission(2, true);
    } catch (const ucs::Error&) {
        // Refused.
    }
}

} // namespace

void set_up() {
    insist_on_isolation();
    // Each team configures the log afresh, from the environment.
    ::setenv("WEFT_LOG_FILE", "/dev/null", 1);
    ::setenv("WEFT_LOG_LEVEL", "diag", 1);
}

void fuzz(Input& input) {
    input.PickValueInArray({read_table, shake_hands, take_controls})(input);
}

} // namespace weft::fuzz
