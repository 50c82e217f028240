// Decodes samples from its input, changes every field, and encodes them to its output. The changes
// show that it has understood each value, and not only copied it. cbor2_test.py makes the same.
#include <coppice/wire.hpp>

#include <cstdint>
#include <iostream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <variant>
#include <vector>

namespace test::echo {

struct Sample {
    std::uint64_t count = 0;
    std::int64_t offset = 0;
    double ratio = 0;
    bool flag = false;
    std::string text;
    std::vector<std::uint8_t> bytes;
    std::optional<std::int32_t> maybe;
    std::variant<std::int64_t, std::string> either;
    std::map<std::uint32_t, std::string> names;
    std::vector<Sample> parts;
};

void change(Sample& it) {
    it.count /= 3;
    it.offset = ~it.offset;
    it.ratio = -it.ratio;
    it.flag = !it.flag;
    it.text += std::to_string(it.text.size());
    it.bytes.push_back(static_cast<std::uint8_t>(it.bytes.size()));
    it.maybe = it.maybe ? std::nullopt : std::optional(7);
    if (it.either.index() == 0) it.either = std::to_string(std::get<0>(it.either));
    for (auto& each : it.names) each.second += std::to_string(each.first);
    for (Sample& part : it.parts) change(part);
}

}  // namespace test::echo

int main() {
    std::ostringstream input;
    input << std::cin.rdbuf();
    auto samples = coppice::wire::decode<std::vector<test::echo::Sample>>(input.str());
    if (!samples) {
        std::cerr << samples.error().message() << '\n';
        return 1;
    }
    for (auto& each : *samples) change(each);
    std::cout << coppice::wire::encode(*samples).value();
}
