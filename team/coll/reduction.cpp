#include "team/coll/reduction.hpp"

#include <cfloat>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>

namespace weft::coll {

namespace {

template <class T>
struct Complex {
    T real;
    T imaginary;
};

template <class Value, class Index>
struct Located {
    Value value;
    Index index;
};

template <class T>
[[gnu::always_inline]] inline T load(const std::byte* place) noexcept {
    T value;
    std::memcpy(&value, place, sizeof value);
    return value;
}

template <class T>
[[gnu::always_inline]] inline void store(std::byte* place, T value) noexcept {
    // The x87's format fills 10 of its 16 bytes.
    constexpr std::size_t used =
        std::is_same_v<T, long double> && LDBL_MANT_DIG == 64 ? 10 : sizeof value;
    std::memcpy(place, &value, used);
    if constexpr (used != sizeof value)
        std::memset(place + used, 0, sizeof value - used);
}

template <class T>
[[gnu::always_inline]] inline void store(std::byte* place, Complex<T> value) noexcept {
    store(place, value.real);
    store(place + sizeof(T), value.imaginary);
}

struct Product {
    // A 16-bit integer would be promoted to `int`, which can overflow.
    template <class T>
    T operator()(T a, T b) const noexcept {
        return static_cast<T>(static_cast<std::common_type_t<T, unsigned>>(a) * b);
    }

    template <class T>
    Complex<T> operator()(Complex<T> a, Complex<T> b) const noexcept {
        return {a.real * b.real - a.imaginary * b.imaginary,
                a.real * b.imaginary + a.imaginary * b.real};
    }
};

constexpr auto minimum = [](auto a, auto b) { return a < b ? a : b; };
constexpr auto maximum = [](auto a, auto b) { return a > b ? a : b; };
constexpr auto both = [](auto a, auto b) { return (a != 0) & (b != 0); };
constexpr auto either = [](auto a, auto b) { return (a | b) != 0; };
constexpr auto only_one = [](auto a, auto b) { return (a != 0) != (b != 0); };

template <class T, class Op>
[[gnu::always_inline]] inline void combine_each(std::byte* result, const std::byte* left,
                                                const std::byte* right, std::size_t size) noexcept {
    // Without the pragma there would be two loops, whose operands the compiler may order
    // differently. The order decides which of two NaNs comes out.
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#pragma GCC ivdep
#endif
    for (std::size_t i = 0; i < size / sizeof(T); ++i)
        store(result + i * sizeof(T),
              static_cast<T>(Op{}(load<T>(left + i * sizeof(T)), load<T>(right + i * sizeof(T)))));
}

template <class T, class Op>
void combine_portably(std::byte* result, const std::byte* left, const std::byte* right,
                      std::size_t size) noexcept {
    combine_each<T, Op>(result, left, right, size);
}

#if defined(__x86_64__)
template <class T, class Op>
[[gnu::target("avx2")]] void combine_with_avx2(std::byte* result, const std::byte* left,
                                               const std::byte* right, std::size_t size) noexcept {
    combine_each<T, Op>(result, left, right, size);
}
#endif

template <class T, class Op>
Combine elementwise(Op /*op*/) noexcept {
#if defined(__x86_64__)
    if constexpr (alignof(T) <= alignof(double))
        if (__builtin_cpu_supports("avx2"))
            return combine_with_avx2<T, Op>;
#endif
    return combine_portably<T, Op>;
}

template <class T, class Better>
void select_each(std::byte* result, const std::byte* left, const std::byte* right,
                 std::size_t size) noexcept {
    for (std::size_t at = 0; at < size; at += sizeof(T)) {
        const T a = load<T>(left + at);
        const T b = load<T>(right + at);
        const bool second = Better{}(b.value, a.value) || (b.value == a.value && b.index < a.index);
        std::memmove(result + at, (second ? right : left) + at, sizeof(T));
    }
}

/// Signed integers share the unsigned ones' code, wherever the sign makes no difference.
template <class T>
TypeInfo integer_row() noexcept {
    using Bits = std::make_unsigned_t<T>;
    return {
        sizeof(T),
        {elementwise<Bits>(std::plus<>()), elementwise<Bits>(Product()), elementwise<T>(minimum),
         elementwise<T>(maximum), elementwise<Bits>(both), elementwise<Bits>(either),
         elementwise<Bits>(only_one), elementwise<std::uint8_t>(std::bit_and<>()),
         elementwise<std::uint8_t>(std::bit_or<>()), elementwise<std::uint8_t>(std::bit_xor<>())}};
}

template <class T>
TypeInfo real_row() noexcept {
    return {sizeof(T),
            {elementwise<T>(std::plus<>()), elementwise<T>(Product()), elementwise<T>(minimum),
             elementwise<T>(maximum)}};
}

template <class T>
TypeInfo complex_row() noexcept {
    return {2 * sizeof(T), {elementwise<T>(std::plus<>()), elementwise<Complex<T>>(Product())}};
}

template <class Value, class Index>
TypeInfo located_row() noexcept {
    TypeInfo row{sizeof(Located<Value, Index>)};
    row.by_op[WEFT_OP_MIN_LOCATION] = select_each<Located<Value, Index>, std::less<>>;
    row.by_op[WEFT_OP_MAX_LOCATION] = select_each<Located<Value, Index>, std::greater<>>;
    return row;
}

} // namespace

TypeTable make_type_table() noexcept {
    return std::array{integer_row<std::uint8_t>(),
                      integer_row<std::int8_t>(),
                      integer_row<std::int16_t>(),
                      integer_row<std::int32_t>(),
                      integer_row<std::int64_t>(),
                      integer_row<std::uint8_t>(),
                      integer_row<std::uint16_t>(),
                      integer_row<std::uint32_t>(),
                      integer_row<std::uint64_t>(),
                      real_row<float>(),
                      real_row<double>(),
                      real_row<long double>(),
                      complex_row<float>(),
                      complex_row<double>(),
                      complex_row<long double>(),
                      located_row<std::int16_t, std::int32_t>(),
                      located_row<std::int32_t, std::int32_t>(),
                      located_row<std::int64_t, std::int32_t>(),
                      located_row<float, std::int32_t>(),
                      located_row<double, std::int32_t>(),
                      located_row<long double, std::int32_t>(),
                      located_row<float, float>(),
                      located_row<double, double>()};
}

} // namespace weft::coll
