#include "tools/run/launch_options.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cctype>
#include <filesystem>
#include <fstream>

namespace weft::run {
namespace {

constexpr std::string_view launchers =
    "mpirun mpiexec orterun prterun prun oshrun shmemrun srun sbatch";
/// Commands that go on to run another.
constexpr std::string_view wrappers =
    "salloc time timeout nice nohup setsid stdbuf taskset numactl unshare weft_run";
/// Launcher options that take no value. Any other is assumed to take one, unless an option or a
/// program follows it.
constexpr std::string_view options_without_value =
    "allow-run-as-root oversubscribe use-hwthread-cpus tag-output timestamp-output "
    "merge-stderr-to-stdout report-bindings display-map nolocal quiet verbose q v l prepend-rank "
    "print-all-exitcodes genvall envall label exclusive exact overlap overcommit unbuffered pty "
    "enable-recovery kill-on-bad-exit no-kill parsable wait requeue no-requeue contiguous hold";
constexpr std::string_view slurm_letters_without_value = "EHKklOQsuvWXZ";
/// Options whose value may be an executable's path, which must not be taken for the job's program.
constexpr std::string_view options_with_program =
    "launch-agent launcher-exec bootstrap-exec prolog epilog task-prolog task-epilog debugger "
    "configfile app tune hostfile machinefile rankfile f";
constexpr std::string_view open_mpi_variable_list = "OMPI_MCA_mca_base_env_list";

bool is_among(std::string_view word, std::string_view words) {
    const std::vector<std::string> all = split(words, " ");
    return std::ranges::find(all, word) != all.end();
}

/// The name without folder or extension, since Debian has `mpirun.openmpi`.
std::string program_name(const std::string& word) {
    return std::filesystem::path(word).stem();
}

/// Only a path counts, and PATH is not searched: in `--map-by node`, `node` is a value even where a
/// program has that name.
bool is_surely_program(const std::string& word) {
    std::error_code ignored;
    return word == "env" ||
           (word.find('/') != std::string::npos &&
            std::filesystem::is_regular_file(word, ignored) && ::access(word.c_str(), X_OK) == 0);
}

std::string joined(const std::vector<std::string>& items, const std::string& separator) {
    std::string text;
    for (const std::string& item : items)
        text.append(text.empty() ? "" : separator).append(item);
    return text;
}

/// A path at which the launcher, which this process becomes, can read the text.
std::string file_with(const std::string& text) {
    const int file = ::memfd_create("weft_run", 0);
    if (file < 0 || ::write(file, text.data(), text.size()) != std::ssize(text))
        throw std::system_error(errno, std::generic_category(), "cannot copy the launcher's file");
    return "/proc/self/fd/" + std::to_string(file);
}

/// One pass over a launcher's command line, its option files and its environment lists. It calls
/// `on_assignment`, which may edit the value, wherever `variable` is assigned, and adds
/// `to_let_through` to every list that filters the ranks' environment. It changes nothing else.
class OptionScanner {
public:
    std::string variable;
    std::function<void(std::string& value, const std::string& as_typed)> on_assignment;
    std::vector<std::string> to_let_through;

    bool found_in_slurm_list = false;
    std::optional<size_t> tune_option;

    void scan(Command& command) {
        scan_variable(std::string(open_mpi_variable_list), &OptionScanner::scan_open_mpi_list);
        for (const char* name : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV", "SBATCH_EXPORT"})
            scan_variable(name, &OptionScanner::scan_slurm_list);
        scan_program(command, 0, command.size());
    }

private:
    using Words = std::vector<std::string>;

    void scan_variable(const std::string& name, void (OptionScanner::*read)(std::string&)) {
        std::string value = get_variable(name);
        if (value.empty())
            return;
        (this->*read)(value);
        set_variable(name, value);
    }

    void scan_assignment(const std::string& name, std::string& value, const std::string& as_typed) {
        if (name == variable)
            on_assignment(value, as_typed);
        else if (name == open_mpi_variable_list)
            scan_open_mpi_list(value);
    }

    /// Handles a `NAME=value` word. Returns false for any other word.
    bool scan_pair(std::string& word, const std::string& typed_before) {
        const size_t equals = word.find('=');
        if (equals == std::string::npos)
            return false;
        std::string value = word.substr(equals + 1);
        scan_assignment(word.substr(0, equals), value, typed_before + word);
        word.replace(equals + 1, std::string::npos, value);
        return true;
    }

    /// Handles each `NAME=value` in a list. Returns whether one of them assigns `variable`.
    bool scan_pairs(std::string& list, const std::string& separator) {
        const Words before = split(list, separator);
        Words items = before;
        for (std::string& item : items)
            scan_pair(item, "");
        if (items != before)
            list = joined(items, separator);
        return std::ranges::any_of(
            items, [&](const std::string& item) { return item.starts_with(variable + '='); });
    }

    void scan_open_mpi_list(std::string& list) { scan_pairs(list, list_separator()); }

    void scan_slurm_list(std::string& list) {
        found_in_slurm_list |= scan_pairs(list, ",");
        const std::string first = list.substr(0, list.find(','));
        if (to_let_through.empty() || is_among(first, "ALL all"))
            return;
        list = extended(is_among(first, "NONE none NIL nil") ? "" : list, to_let_through, ",");
    }

    /// The words from `at` to `end` are a program and its arguments. Only a launcher may add words.
    void scan_program(Words& words, size_t at, size_t end) {
        if (at >= end)
            return;
        const std::string name = program_name(words[at]);
        if (is_among(name, launchers)) {
            in_slurm_ = is_among(name, "srun sbatch");
            if (end == words.size())
                scan_app_contexts(words, at + 1);
        } else if (name == "env") {
            for (++at; at < end && (words[at].starts_with('-') || scan_pair(words[at], "env "));)
                at += is_among(words[at], "-u --unset -C --chdir") ? 2 : 1;
            scan_program(words, at, end);
        } else if (is_among(name, wrappers)) {
            do
                ++at;
            while (at < end && program_name(words[at]) != "env" &&
                   !is_among(program_name(words[at]), launchers));
            scan_program(words, at, end);
        }
    }

    /// Scans a launcher's arguments: options and a program, and the same again after each colon.
    void scan_app_contexts(Words& words, size_t at) {
        while (at < words.size()) {
            while (at < words.size() && words[at].starts_with('-') && words[at] != "--")
                at = scan_option(words, at);
            at += at < words.size() && words[at] == "--" ? 1 : 0;
            size_t end = at;
            while (end < words.size() && words[end] != ":")
                ++end;
            const bool last = end == words.size();
            scan_program(words, at, end);
            at = last ? words.size() : end + 1;
        }
    }

    /// Returns the position after the option and its values.
    size_t scan_option(Words& words, size_t at) {
        const std::string word = words[at];
        const size_t dashes = word.starts_with("--") ? 2 : 1;
        const size_t equals = word.find('=');
        const bool attached = equals != std::string::npos;
        const std::string name = word.substr(dashes, attached ? equals - dashes : equals);
        if (is_among(name, "genvnone envnone") && !to_let_through.empty()) {
            words[at] = name == "envnone" ? "-envlist" : "-genvlist";
            insert(words, at + 1, {joined(to_let_through, ",")});
            return at + 2;
        }
        const bool has_number = name.size() > 1 && std::isdigit(name[1] & 0xff) != 0; // -n4
        // Slurm's short options are single letters, and a value may follow at once: -pdebug.
        const bool is_whole = in_slurm_ && dashes == 1 &&
                              (word.size() != 2 ||
                               slurm_letters_without_value.find(word[1]) != std::string_view::npos);
        const bool precedes_program = at + 1 < words.size() && is_surely_program(words[at + 1]) &&
                                      !is_among(name, options_with_program);
        if (!attached &&
            (has_number || is_whole || precedes_program || is_among(name, options_without_value) ||
             is_among(name, "genvnone envnone") || at + 1 == words.size() ||
             words[at + 1].starts_with('-') || words[at + 1] == ":"))
            return at + 1;

        const size_t place = attached ? at : at + 1;
        const size_t offset = attached ? equals + 1 : 0;
        std::string value = words[place].substr(offset);
        size_t next = place + 1;
        const auto second_value = [&](const std::string& assigned) {
            if (next < words.size())
                scan_assignment(assigned, words[next], word + ' ' + value + ' ' + words[next]);
            ++next;
        };

        if (name == "x") {
            scan_pair(value, "-x ");
        } else if (is_among(name, "env genv")) {
            if (!scan_pair(value, '-' + name + ' '))
                second_value(value);
        } else if (name.ends_with("mca")) {
            second_value((is_among(name, "mca gmca omca gomca") ? "OMPI_MCA_" : "--") + value);
        } else if (is_among(name, "envlist genvlist")) {
            value = extended(value, to_let_through, ",");
        } else if (name == "export") {
            scan_slurm_list(value);
        } else if (is_among(name, "configfile app")) {
            scan_options_file(value);
        } else if (name == "tune") {
            if (!inside_file_)
                tune_option = at;
            const Words overrides = scan_tuning_files(value);
            insert(words, next, overrides);
            next += overrides.size();
        }
        words[place].replace(offset, std::string::npos, value);
        return std::min(next, words.size());
    }

    /// One line of an option file, with its words before and after scanning.
    struct Line {
        std::string text;
        Words before;
        Words after;
    };

    /// Returns no lines for a pipe, which only the launcher may drain, or for a file named in
    /// another file.
    std::vector<Line> scan_file(const std::string& path) {
        std::vector<Line> lines;
        std::error_code ignored;
        if (inside_file_ || !std::filesystem::is_regular_file(path, ignored))
            return lines;
        inside_file_ = true;
        std::ifstream file(path);
        for (std::string text; std::getline(file, text);) {
            const Words words = split(text.substr(0, text.find('#')), " \t\r");
            scan_app_contexts(lines.emplace_back(Line{text, words, words}).after, 0);
        }
        inside_file_ = false;
        return lines;
    }

    /// If any line must change, `path` is replaced by that of an edited copy.
    void scan_options_file(std::string& path) {
        std::string copy;
        bool changed = false;
        for (const Line& line : scan_file(path)) {
            changed |= line.after != line.before;
            copy += (line.after != line.before ? joined(line.after, " ") : line.text) + '\n';
        }
        if (changed)
            path = file_with(copy);
    }

    /// Ranks read tuning files too, so a copy won't do. Changes are returned as `-x` options that
    /// override the files.
    Words scan_tuning_files(const std::string& paths) {
        Words overrides;
        for (const std::string& path : split(paths, ","))
            for (const auto& [text, before, after] : scan_file(path))
                for (size_t i = 1; i < before.size(); ++i)
                    if (before[i - 1] == "-x" && after[i] != before[i])
                        overrides.insert(overrides.end(), {"-x", after[i]});
        return overrides;
    }

    static void insert(Words& words, size_t at, const Words& more) {
        words.insert(words.begin() + static_cast<std::ptrdiff_t>(at), more.begin(), more.end());
    }

    bool inside_file_ = false;
    bool in_slurm_ = false;
};

/// Scans a copy of the command, for queries that must not change it.
OptionScanner scan_copy(Command command, const std::string& variable,
                        std::optional<Choice>* found = nullptr) {
    OptionScanner scanner;
    scanner.variable = variable;
    scanner.on_assignment = [found](const std::string& value, const std::string& as_typed) {
        if (found != nullptr)
            *found = Choice{value, as_typed};
    };
    scanner.scan(command);
    return scanner;
}

} // namespace

std::optional<Choice> find_choice(const Command& command, const std::string& variable) {
    std::optional<Choice> found;
    if (const char* value = std::getenv(variable.c_str()))
        found = Choice{value, variable + '=' + value};
    scan_copy(command, variable, &found);
    return found;
}

bool edit_assignments(Command& command, const std::string& variable,
                      const std::function<void(std::string& value)>& edit) {
    bool found = false;
    OptionScanner scanner;
    scanner.variable = variable;
    scanner.on_assignment = [&](std::string& value, const std::string& /*as_typed*/) {
        edit(value);
        found = true;
    };
    scanner.scan(command);
    return found;
}

void let_through(Command& command, const std::vector<std::string>& variables) {
    OptionScanner scanner;
    scanner.on_assignment = [](std::string& /*value*/, const std::string& /*as_typed*/) {};
    scanner.to_let_through = variables;
    scanner.scan(command);
}

bool is_exported_by_slurm(const Command& command, const std::string& variable) {
    return scan_copy(command, variable).found_in_slurm_list;
}

std::string list_separator() {
    const std::string delimiter = get_variable(std::string(open_mpi_variable_list) + "_delimiter");
    return delimiter.empty() ? ";" : delimiter;
}

std::optional<size_t> find_tune_option(const Command& command) {
    return scan_copy(command, "").tune_option;
}

} // namespace weft::run
