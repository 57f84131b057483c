#include "team/formation.hpp"

#include "team/address_exchange.hpp"
#include "team/bootstrap.hpp"
#include "team/launcher.hpp"
#include "ucs/config/text.hpp"

#include <mutex>

namespace weft::team {

namespace {

constexpr double default_time_limit = 60;
constexpr double longest_time_limit = 1e9;

std::string_view text_of(const char* text) {
    return text != nullptr ? ucs::config::trimmed(text) : "";
}

TeamOptions read_options(const weft_team_options_t& given) {
    constexpr std::uint32_t known =
        WEFT_TEAM_JOIN | WEFT_TEAM_NO_SECRET | WEFT_TEAM_COMPLETION_THREAD;
    if ((given.flags & ~known) != 0 ||
        std::ranges::count(given.reserved, 0) != std::ssize(given.reserved))
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "the options have an unknown flag or a reserved "
                                                "field set; start from a zeroed struct");
    if (!(given.time_limit >= 0))
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "the time limit is {}; give seconds, or 0 for {}",
                         given.time_limit, default_time_limit);
    const std::chrono::duration<double> limit(given.time_limit == 0
                                                  ? default_time_limit
                                                  : std::min(given.time_limit, longest_time_limit));
    return {.completion_thread = (given.flags & WEFT_TEAM_COMPLETION_THREAD) != 0,
            .time_limit = std::chrono::ceil<ucs::Duration>(limit),
            .secret = std::string(text_of(given.secret)),
            .needs_no_secret = (given.flags & WEFT_TEAM_NO_SECRET) != 0};
}

/// UCP's settings, narrowed to the transport, provider and domain that the options name.
OwnedConfig read_config(const weft_team_options_t& given) {
    ucp_config_t* handle = nullptr;
    check(ucp_config_read(nullptr, nullptr, &handle));
    OwnedConfig config(handle);
    const auto set = [&](const char* name, std::string_view value) {
        if (!value.empty())
            check(ucp_config_modify(handle, name, std::string(value).c_str()));
    };
    const std::string_view transport = text_of(given.transport);
    const std::string_view provider = text_of(given.provider);
    set("OFI_PROVIDER", provider);
    set(provider.empty() ? "NET_DEVICES" : "OFI_DOMAIN", text_of(given.domain));
    set("TLS", transport.empty() && !provider.empty() ? "ofi" : transport);
    return config;
}

void check_secret(const TeamOptions& options, const HostPort& host_port) {
    if (options.secret.empty() && !options.needs_no_secret && !host_port.is_loopback())
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "{} is beyond loopback, where anybody could get into the team; give it a "
                         "secret, or set WEFT_TEAM_NO_SECRET",
                         host_port.to_string());
}

/// Parses and checks the table. A newcomer keeps only its own entry.
Table read_table(const weft_team_options_t& given, TeamOptions& options) {
    Table table = parse_table(text_of(given.table));
    const bool joins = (given.flags & WEFT_TEAM_JOIN) != 0;
    const auto own = table.find(given.id);
    if (own == table.end())
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "the table has no member {0}; add {0}=host:port",
                         given.id);
    if (joins)
        table = Table{*own};
    const HostPort& home = table.at(given.id);
    options.processes_on_host = 0;
    for (const auto& [id, host_port] : table) {
        check_secret(options, host_port);
        options.processes_on_host += host_port.host == home.host ? 1 : 0;
    }
    return table;
}

void gather_as_lowest(Team& team, const Table& table, ucs::Time deadline) {
    std::vector<Roster::Entry> entries =
        call_guests(team, {std::next(table.begin()), table.end()}, deadline, [] {
            return false;
        }).value();
    entries.insert(entries.begin(), {table.begin()->first, team.roster.self().address});
    team.roster.admit(entries);
    team.roster.send_roster(entries);
}

void enter_as_guest(Team& team, const Table& table, weft_member_t id, bool joins,
                    ucs::Time deadline) {
    const std::vector<Roster::Entry> entries = await_roster(team, id, table.at(id), deadline);
    team.roster.admit(entries);
    if (team.roster.self().id != id ||
        (!joins &&
         !std::ranges::equal(entries, table, {}, &Roster::Entry::id, &Table::value_type::first)))
        throw ucs::Error(
            UCS_ERR_INVALID_PARAM,
            "the team has {} members, with other ids than our table; give all the same "
            "table, or set WEFT_TEAM_JOIN to enter a running team",
            entries.size());
    if (joins)
        team.roster.say_hello();
}

/// Waits until the control messages have been sent, since the program may not poll again soon.
void deliver_controls(Team& team, ucs::Time deadline) {
    // By value, as other threads may change the team meanwhile.
    for (const std::shared_ptr<Member>& member : Members(team.roster.members()))
        team.wait_until(deadline,
                        [&] { return member->unsent_controls == 0 || member->is_lost(); });
}

/// Calls a newcomer and tells the others how that ended. False if `needless` became true first.
bool call_newcomer(Team& team, weft_member_t id, const HostPort& host_port,
                   const std::function<bool()>& needless) {
    const auto in_time = [&] { return ucs::later(ucs::now(), team.options().time_limit); };
    std::optional<std::vector<Roster::Entry>> entry;
    try {
        entry = call_guests(team, {{id, host_port}}, in_time(), needless);
        if (!entry)
            return false;
        team.roster.admit(*entry);
    } catch (const ucs::Error& error) {
        team.roster.announce_admission(id, error.status());
        deliver_controls(team, in_time());
        throw;
    }
    team.roster.send_roster(*entry);
    team.roster.announce_admission(id, UCS_OK);
    deliver_controls(team, in_time());
    return true;
}

/// The first barrier. It shows that all members are there, and can reach their partners in it.
void first_barrier(Team& team, ucs::Time deadline) {
    const Groups::GroupLock group(team.groups.group(nullptr, 0));
    const Groups::Failure failure = team.groups.barrier(*group, {}, deadline);
    if (!failure)
        return;
    const Member* culprit = group->find(failure.culprit);
    throw ucs::Error(failure.status,
                     "member {} was lost while the team formed ({}); see its log, and check that "
                     "all share a transport",
                     culprit != nullptr ? culprit->id : WEFT_ANY_MEMBER,
                     ucs_status_string(failure.status));
}

} // namespace

std::unique_ptr<Team> create_team(const weft_team_options_t& given) {
    TeamOptions options = read_options(given);
    const ucs::Time deadline = ucs::later(ucs::now(), options.time_limit);
    const OwnedConfig config = read_config(given);
    AddressExchange::prepare(options.secret);
    const bool joins = (given.flags & WEFT_TEAM_JOIN) != 0;
    const Table table =
        joins || !text_of(given.table).empty() ? read_table(given, options) : Table();
    const std::optional<weft_job> job = table.empty() ? launcher::find_job() : std::nullopt;
    if (job)
        options.processes_on_host = job->on_this_host;

    auto team = std::make_unique<Team>(config.get(), std::move(options));
    std::unique_lock lock(*team);
    const std::vector<std::byte>& address = team->roster.self().address;
    if (job)
        team->roster.admit(launcher::exchange(*job, address, team->options().time_limit));
    else if (table.empty())
        team->roster.admit(std::array{Roster::Entry{given.id, address}});
    else if (!joins && given.id == table.begin()->first)
        gather_as_lowest(*team, table, deadline);
    else
        enter_as_guest(*team, table, given.id, joins, deadline);
    deliver_controls(*team, deadline);
    if (!joins)
        first_barrier(*team, deadline);
    if (team->has_thread())
        team->start_thread();
    return team;
}

void add_member(Team& team, weft_member_t id, std::string_view address) {
    Roster& roster = team.roster;
    if (id == WEFT_ANY_MEMBER || roster.find(id) != nullptr)
        throw ucs::Error(UCS_ERR_ALREADY_EXISTS,
                         "the id {} is taken; choose another, or remove that member first", id);
    const HostPort host_port = HostPort::parse(address);
    check_secret(team.options(), host_port);

    // The lowest member that lives calls the newcomer, and the others take its word for the
    // outcome. If it dies, the next one takes over, unless that has returned already; hence the
    // deadline.
    std::optional<Status> outcome;
    const auto caller = [&] {
        return std::ranges::find_if_not(roster.members(), &Member::is_lost)->get();
    };
    const auto has_changed_hands = [&] { return caller() != roster.members().front().get(); };
    const auto is_decided = [&] {
        return outcome || (outcome = roster.take_admission(id, has_changed_hands()));
    };
    const Member* const first_caller = caller();
    for (ucs::Time deadline = ucs::never; !is_decided(); team.poll_and_sleep()) {
        if (caller() == &roster.self() && call_newcomer(team, id, host_port, is_decided))
            return;
        if (caller() == first_caller)
            deadline = ucs::later(ucs::now(), 2 * team.options().time_limit);
        if (!outcome && ucs::now() >= deadline)
            outcome = UCS_ERR_TIMED_OUT;
    }
    if (const Status status = outcome.value_or(UCS_OK); status != UCS_OK)
        throw ucs::Error(status, "member {} was not let in ({}); see the log of member {}", id,
                         ucs_status_string(status), caller()->id);
}

} // namespace weft::team
