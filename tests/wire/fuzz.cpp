// Decodes any bytes as a few rich types, and checks that what decodes comes back the same.
//
//   clang++ -std=c++20 -Iinclude -g -O1 -fsanitize=fuzzer,address,undefined
//       -fno-sanitize-recover=all tests/wire/fuzz.cpp -o /tmp/fuzz
//   /tmp/fuzz -max_total_time=600 -rss_limit_mb=1024 -malloc_limit_mb=600
#include <coppice/wire.hpp>

#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <forward_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

namespace test::fuzzing {

namespace wire = coppice::wire;

/// It is recursive, so that the fuzzer can reach the limit on depth.
struct Node {
    std::variant<std::monostate, bool, std::int64_t, double, std::string> leaf;
    std::vector<Node> children;
    std::map<std::string, std::optional<std::optional<float>>> notes;
};

enum class Colour : std::uint8_t { red, green };

struct Record {
    std::int8_t small = 3;
    std::string name = "none";
    std::vector<std::byte> bytes;
    std::set<std::uint16_t> numbers;
    std::multimap<char, Colour> colours;
    std::deque<std::chrono::milliseconds> waits;
    std::forward_list<std::array<std::int32_t, 2>> points;
    std::vector<bool> flags;
    coppice::result<std::tuple<std::uint64_t, float>> outcome = coppice::errc::failed;
};

/// All that is in its array is passed over.
struct Nothing {};

/// It compares encodings, because a NaN does not equal itself.
template <class T>
void check(std::string_view bytes) {
    const auto value = wire::decode<T>(bytes);
    if (!value) return;
    const auto first = wire::encode(*value);
    // The default of a missing field may lie one level deeper than anything in the input.
    if (!first && first.error().cause() == "it is nested more than 64 deep") return;
    if (!first) std::abort();
    const auto again = wire::decode<T>(*first);
    if (!again || wire::encode(*again).value() != *first) std::abort();
    if constexpr (std::is_floating_point_v<T>) {
        if (!std::isnan(*value) && *again != *value) std::abort();
    }
}

}  // namespace test::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace test::fuzzing;
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    check<Node>(bytes);
    check<Record>(bytes);
    check<Nothing>(bytes);
    check<double>(bytes);
    check<float>(bytes);
    check<std::map<std::int64_t, std::vector<std::string>>>(bytes);
    return 0;
}
