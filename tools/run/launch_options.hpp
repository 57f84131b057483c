#pragma once

#include "tools/run/environment.hpp"

#include <functional>
#include <optional>

/// What a launcher is told about its ranks' environment: by Open MPI's `-x`, `--mca` and
/// `mca_base_env_list`, Hydra's `-env` and its like, Slurm's `--export`, the files that hold such
/// options, and env(1) in front of the launcher or the program. A program's arguments are left
/// alone.
namespace weft::run {

/// The user's value for a variable.
struct Choice {
    std::string value;
    std::string as_typed;
};

/// The launcher's options win over the environment, as they do in the launcher. `--mca NAME` counts
/// as `OMPI_MCA_NAME`.
std::optional<Choice> find_choice(const Command& command, const std::string& variable);

/// Calls `edit` on each value that the launcher is told to give the variable. False if there is
/// none.
bool edit_assignments(Command& command, const std::string& variable,
                      const std::function<void(std::string& value)>& edit);

/// Adds the variables to each option that tells the launcher to pass on only some variables, or
/// none.
void let_through(Command& command, const std::vector<std::string>& variables);

/// Whether Slurm's export list assigns the variable. If so, it must not also be set in Slurm's own
/// environment, which would win.
bool is_exported_by_slurm(const Command& command, const std::string& variable);

/// The separator of Open MPI's `mca_base_env_list`.
std::string list_separator();

/// The position of Open MPI's `--tune`, if the launcher has it.
std::optional<size_t> find_tune_option(const Command& command);

} // namespace weft::run
