/// NVRTC has no standard library, and cannot read the public headers, which need one. It gets this file in
/// place of each of them: as much as kernels/cuda/compiled.cuh uses.
#ifndef FUSEGRAD_STAND_INS
#define FUSEGRAD_STAND_INS

// clang-format off
namespace std {

using size_t = unsigned long;
using uint8_t = unsigned char;
using int64_t = long;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

using ::abs, ::atan2, ::ceil, ::cos, ::erfc, ::exp, ::expm1, ::hypot, ::isfinite, ::log, ::log1p, ::pow, ::sin, ::sqrt,
    ::tanh;

// Only the host calls these.
long double log(long double), log1p(long double), sqrt(long double), tgamma(long double);

namespace numbers {
inline constexpr double pi = 0x1.921fb54442d18p1;
inline constexpr double sqrt2 = 0x1.6a09e667f3bcdp0;
}  // namespace numbers

template <class A, class B> inline constexpr bool is_same_v = false;
template <class A> inline constexpr bool is_same_v<A, A> = true;
template <class A, class B> inline constexpr bool is_convertible_v = requires(A a, void (*take)(B)) { take(a); };
template <class Base, class Derived> inline constexpr bool is_base_of_v = __is_base_of(Base, Derived);
template <class T> inline constexpr bool is_arithmetic_v = is_same_v<T, float> || is_same_v<T, double>;
template <bool First, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool First, class A, class B> using conditional_t = typename conditional<First, A, B>::type;
template <class T> struct type_identity { using type = T; };

template <class Real>
struct numeric_limits {
  static constexpr bool kWide = is_same_v<Real, double>;
  static constexpr Real infinity() { return __builtin_bit_cast(double, 0x7ff0000000000000); }
  static constexpr Real quiet_NaN() { return __builtin_bit_cast(double, 0x7ff8000000000000); }
  static constexpr Real max() { return kWide ? 0x1.fffffffffffffp1023 : 0x1.fffffep127; }
  static constexpr Real min() { return kWide ? 0x1p-1022 : 0x1p-126; }
  static constexpr Real epsilon() { return kWide ? 0x1p-52 : 0x1p-23; }
};

template <class T, size_t Size>
struct array {
  T values[Size];
  constexpr size_t size() const { return Size; }
  constexpr T& operator[](size_t k) { return values[k]; }
  constexpr const T& operator[](size_t k) const { return values[k]; }
  template <size_t K> constexpr const T& get() const { return values[K]; }
  constexpr const T* data() const { return values; }
  constexpr const T* begin() const { return values; }
  constexpr const T* end() const { return values + Size; }
};

template <class T, class... More> array(T, More...) -> array<T, 1 + sizeof...(More)>;
template <class> struct tuple_size;
template <class T, size_t Size> struct tuple_size<const array<T, Size>> { static constexpr size_t value = Size; };
template <size_t, class> struct tuple_element;
template <size_t K, class T, size_t Size> struct tuple_element<K, const array<T, Size>> { using type = const T; };

template <class T>
struct span {
  T* start;
  size_t count;
  constexpr span(const auto& all) : start(all.data()), count(all.size()) {}
  constexpr size_t size() const { return count; }
  constexpr T& operator[](size_t k) const { return start[k]; }
};

struct string_view {
  const char* text;
  constexpr string_view(const char* whole = "") : text(whole) {}
  constexpr bool operator==(string_view other) const {
    size_t k = 0;
    while (text[k] != 0 && text[k] == other.text[k]) ++k;
    return text[k] == other.text[k];
  }
};

constexpr void copy_n(const char* from, size_t count, char* to) { while (count-- > 0) to[count] = from[count]; }

}  // namespace std

namespace fusegrad {

using Index = int;
enum class Precision : std::uint8_t { f64, f32 };
enum class PortRole : std::uint8_t { input, setting, output, optional_output };
enum class Rule : std::uint8_t { intersection };
enum class Weights : std::uint8_t { equal };
struct Fusion { Rule rule; Weights weights; };
struct CostInfo {
  std::string_view name, summary;
  double default_target_variance = 0;
  std::string_view parameter{};
  double default_parameter = 0;
};

}  // namespace fusegrad

inline void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes) {
#if __CUDA_ARCH__ >= 800
  const auto shared = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if (bytes == 8) asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(shared), "l"(from) : "memory");
  if (bytes == 4) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared), "l"(from) : "memory");
#else
  if (bytes == 8) *static_cast<double*>(to) = *static_cast<const double*>(from);
  if (bytes == 4) *static_cast<float*>(to) = *static_cast<const float*>(from);
#endif
}

inline void __pipeline_commit() {}

inline void __pipeline_wait_prior(int /*batches*/) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
// clang-format on

#endif
