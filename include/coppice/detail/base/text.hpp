// Writes numbers into text without a temporary string.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace coppice::detail {

[[gnu::noinline]] inline std::string& append_number(std::string& out, std::uint64_t number) {
    std::array<char, 20> digits{};
    std::size_t first = digits.size();
    do {
        digits[--first] = static_cast<char>('0' + number % 10);
    } while ((number /= 10) != 0);
    return out.append(digits.data() + first, digits.size() - first);
}

}  // namespace coppice::detail
