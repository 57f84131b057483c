#pragma once

#include "tests/protocol/support/buffer.hpp"

#include <weft/datatype.h>

#include <optional>
#include <random>

namespace weft::test {

using Random = std::mt19937_64;
using Levels = std::vector<weft_dt_level_t>;
using Message = std::vector<unsigned char>;

/// From `least` to `most`, both included.
std::size_t pick(Random& random, std::size_t least, std::size_t most);

/// A length of at most `most`, with many small factors.
std::size_t random_length(Random& random, std::size_t most);

/// The reference: where each packed byte is, from the first.
std::vector<std::ptrdiff_t> offsets_of(std::size_t element, const Levels& levels);

/// Owns a strided datatype.
class Strided {
public:
    Strided(std::size_t element, const Levels& levels);
    ~Strided() { ucp_dt_destroy(handle_); }
    Strided(const Strided&) = delete;
    Strided& operator=(const Strided&) = delete;

    operator ucp_datatype_t() const { return handle_; }

private:
    ucp_datatype_t handle_ = 0;
};

enum class Form { contiguous, iov, strided, generic };
enum class Place { host, device };

/// The device, unless Weft is built without CUDA.
constexpr Place far_place = WEFT_HAS_CUDA ? Place::device : Place::host;

/// Zeroed memory.
class Storage {
public:
    Storage(Place place, std::size_t size);

    unsigned char* address() const { return address_.get(); }
    std::size_t size() const { return size_; }

    /// For the test. What it writes is there when the call returns.
    Message read() const;
    void write(const Message& bytes, std::size_t offset = 0) const;
    void fill(unsigned char value) const { write(Message(size_, value)); }

private:
    Place place_;
    std::size_t size_;
    std::shared_ptr<unsigned char> address_;
};

struct Shape {
    Form form;
    Place place;
};

/// Every form in both places.
std::vector<Shape> all_shapes();

/// A buffer with a random layout, in storage that is full of noise.
class Sample {
public:
    enum class Use { read, written };

    /// One that is only read may have a byte more than once.
    Sample(Random& random, Shape shape, std::size_t length, Use use);

    operator View() const { return view_; }
    const Storage& storage() const { return *storage_; }
    const std::string& describe() const { return description_; }

    /// Its bytes, gathered by a plain loop.
    Message message() const;

    /// Whether it starts with `message`, and all the rest of its storage is as it was.
    bool has_taken(const Message& message) const;

private:
    void lay_out_iov(Random& random, std::size_t length);
    void lay_out_strided(Random& random, std::size_t length, Use use);
    void make_generic(Random& random);
    Message contents() const { return unpacked_ ? *unpacked_ : storage_->read(); }

    View view_;
    std::string description_;
    std::vector<std::ptrdiff_t> offsets_;
    std::vector<ucp_dt_iov_t> pieces_;
    std::shared_ptr<const void> datatype_;
    std::size_t most_packed_ = SIZE_MAX;
    std::optional<Storage> storage_;
    Message original_;

    /// A generic datatype's functions work on this. The library must leave the storage alone.
    std::optional<Message> unpacked_;
};

} // namespace weft::test
