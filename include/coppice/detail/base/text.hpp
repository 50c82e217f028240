// Writes text with no temporary string, and with one copy of the code that grows a string.
#pragma once

#include <coppice/detail/base/compiler.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace coppice::detail {

[[COPPICE_NOINLINE]] inline void append(std::string& out,
                                        std::initializer_list<std::string_view> pieces) {
    for (const std::string_view each : pieces) out.append(each.data(), each.size());
}

/// The digits of a number, as a piece for `append`.
class decimal {
public:
    [[COPPICE_NOINLINE]] explicit decimal(std::uint64_t number) noexcept {
        do {
            digits_[--first_] = static_cast<char>('0' + number % 10);
        } while ((number /= 10) != 0);
    }

    operator std::string_view() const noexcept {
        return {digits_.data() + first_, digits_.size() - first_};
    }

private:
    std::array<char, 20> digits_{};
    std::size_t first_ = digits_.size();
};

}  // namespace coppice::detail
