#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace weft::test {

/// While it lives, the process has a new, empty current folder, and no environment but what
/// libfabric needs to open an emulated device.
class Sandbox {
public:
    Sandbox() : folder_(std::filesystem::temp_directory_path() / "weft-test-XXXXXX") {
        if (!::mkdtemp(folder_.data()))
            throw std::runtime_error("cannot make " + folder_);
        std::filesystem::current_path(folder_);
        for (char** item = environ; item && *item; ++item)
            old_environment_.emplace_back(*item);
        ::clearenv();
        for (const std::string& item : old_environment_)
            if (item.starts_with("FI_UNIVERSE_SIZE=") || item.starts_with("FI_OFI_RXM_"))
                restore(item);
    }

    ~Sandbox() {
        ::clearenv();
        for (const std::string& item : old_environment_)
            restore(item);
        std::error_code ignored;
        std::filesystem::current_path(old_folder_, ignored);
        std::filesystem::remove_all(folder_, ignored);
    }

    Sandbox(const Sandbox&) = delete;
    Sandbox& operator=(const Sandbox&) = delete;

    void set(const std::string& variable, const std::string& value) const {
        ::setenv(variable.c_str(), value.c_str(), 1);
    }

    std::string path(const std::string& name) const { return folder_ + '/' + name; }

    /// Makes the folders on the way.
    void write(const std::string& name, std::string_view bytes) const {
        std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
        std::ofstream(path(name), std::ios::binary) << bytes;
    }

    std::string read(const std::string& name) const {
        std::ifstream file(path(name), std::ios::binary);
        return {std::istreambuf_iterator<char>(file), {}};
    }

private:
    void restore(const std::string& item) const {
        const std::size_t equals = item.find('=');
        set(item.substr(0, equals), item.substr(equals + 1));
    }

    std::string folder_;
    std::filesystem::path old_folder_ = std::filesystem::current_path();
    std::vector<std::string> old_environment_;
};

} // namespace weft::test
