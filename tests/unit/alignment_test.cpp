// Messages, replies and actors lie where their types need, on 32 bits too.
#include <array>
#include <cstdint>

#include "support.hpp"

namespace test::alignment {

template <class T>
bool is_aligned(const T& object) {
    // Through a volatile, so that the compiler cannot assume the answer.
    const volatile auto address = reinterpret_cast<std::uintptr_t>(&object);
    return address % alignof(T) == 0;
}

template <std::size_t Alignment, std::size_t Size>
struct alignas(Alignment) Block {
    using reply = Block;
    std::array<unsigned char, Size> bytes;
};

template <std::size_t Alignment, class... Messages>
struct alignas(Alignment) Checker {
    using messages = cp::messages<Messages...>;

    template <class Message>
    cp::reply_t<Message> on(const Message& message) const {
        *faults += is_aligned(message) && is_aligned(*this) ? 0 : 1;
        if constexpr (std::is_class_v<Message>) {
            for (const unsigned char each : message.bytes)
                *faults += each == message.bytes.size() % 251 ? 0 : 1;
            return message;
        }
    }

    int* faults;
};

template <class Message>
Message filled() {
    Message made{};
    if constexpr (std::is_class_v<Message>)
        made.bytes.fill(static_cast<unsigned char>(made.bytes.size() % 251));
    return made;
}

/// There are enough actors to lie in pages, and enough messages to be packed.
template <std::size_t Alignment, class... Messages>
int faults_with() {
    int faults = 0;
    cp::simulation sim;
    using Tree =
        cp::supervisor<cp::child<"all", Checker<Alignment, Messages...>, cp::replicas<70>>>;
    const auto all = sim.start<Tree>(cp::args<"all">(&faults)).value().template find<"all">();
    for (const auto& each : all)
        faults += (each.ask(filled<Messages>()).get().has_value() && ...) ? 0 : 1;
    for (int round = 0; round < 100; ++round) (all.back().send(filled<Messages>()), ...);
    sim.run();
    return faults;
}

TEST_CASE("messages and actors of any alignment and size are aligned, and arrive whole") {
    CHECK(faults_with<8, double, std::int64_t, Block<1, 1>, Block<1, 31>, Block<4, 36>,
                      Block<8, 32>>() == 0);
    CHECK(faults_with<16, long double, Block<16, 16>, Block<16, 600>>() == 0);
    CHECK(faults_with<64, Block<32, 32>, Block<128, 128>>() == 0);
}

}  // namespace test::alignment
