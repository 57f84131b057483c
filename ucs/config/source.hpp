#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::ucs::config {

/// Who wrote an entry, judged by where it was found. This decides how far it is trusted.
enum class Author : unsigned char {
    user,
    site,    ///< /etc/ucx: the user can't edit it, so a bad entry gets a warning and no error
    unknown, ///< the current folder, which anyone may have filled, so it may name no file
};

/// One thing that the user set.
struct Entry {
    std::string name;     ///< `TLS`
    std::string value;    ///< without surrounding blanks and quotes
    std::string variable; ///< as typed: `MPI_UCX_TLS`
    std::string place;    ///< `file:line` or `ucp_config_modify`; empty for the environment
    bool from_file = false;
    Author author = Author::user;

    /// For messages: `UCX_TLS="sm,tpc" (./ucx.conf:3)`.
    std::string cite() const;
};

/// A snapshot of what the user set, as text. Tables give it types.
///
/// From weakest to strongest: `ucx.conf` then `weft.conf` in each of `/etc/ucx`, the installation's
/// `etc`, `$HOME`, `$UCX_CONFIG_DIR`, `$WEFT_CONFIG_DIR` and the current folder; the extra file;
/// the environment; `set`. Within each: `UCX_NAME`, `WEFT_NAME`, then both with the client's
/// prefix.
class Source {
public:
    /// `prefix` is the client's, such as `MPI`. `filename` is the extra file, which need not exist.
    /// A setuid program reads no file from a folder that its caller chooses.
    static Source load(std::string_view prefix = {}, std::string_view filename = {});

    /// `name` may be in any case, with or without `WEFT_` or `UCX_`.
    void set(std::string_view name, std::string_view value);

    /// The strongest entry for a name such as `TLS`, valid until the next `set`. Null if there is
    /// none or its value is empty: both mean the default.
    const Entry* find(std::string_view name) const;

    /// As `find`, but ignores the entries whose author is unknown.
    const Entry* find_trusted(std::string_view name) const;

    /// All entries, the weakest first.
    std::span<const Entry> entries() const { return entries_; }

private:
    std::vector<Entry> entries_;
};

/// The setting that a variable names: `TLS` for `ucx_tls`, `WEFT_TLS` or `TLS`.
std::string setting_name(std::string_view variable);

} // namespace weft::ucs::config
