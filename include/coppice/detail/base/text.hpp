// Writes numbers into text without a temporary string.
#pragma once

#include <cstdint>
#include <string>

namespace coppice::detail {

[[gnu::noinline]] inline std::string& append_number(std::string& out, std::uint64_t number) {
    std::uint64_t unit = 1;
    for (std::uint64_t rest = number; rest >= 10; rest /= 10) unit *= 10;
    for (; unit > 0; unit /= 10) out += static_cast<char>('0' + number / unit % 10);
    return out;
}

}  // namespace coppice::detail
