// otp_replay FILE [SEEDS]: replays a recording of OTP's supervisors on coppice's. A scenario passes
// if every line matches under each simulation seed from 1 to SEEDS (default 3).
#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <string>

#include "player.hpp"

namespace {

bool passes(const otp::scenario& recorded, otp::player::booter boot, int seed) {
    otp::player player(boot, static_cast<std::uint64_t>(seed));
    for (const otp::step& step : recorded.steps) {
        const std::string outcome = player.play(step.command);
        if (outcome == step.outcome) continue;
        const std::string command = otp::join(step.command);
        std::cout << "scenario " << recorded.tree << ' ' << recorded.number << ", line "
                  << step.line << ", seed " << seed << "\n  OTP:     " << command << " => "
                  << step.outcome << "\n  coppice: " << command << " => " << outcome << '\n';
        return false;
    }
    return true;
}

}  // namespace

int main(int argc, char** argv) {
    const int seeds = argc == 3 ? otp::to_count(argv[2]).value_or(0) : 3;
    if (argc < 2 || argc > 3 || seeds == 0) {
        std::cerr << "usage: otp_replay FILE [SEEDS]\n";
        return 2;
    }

    std::map<std::string, otp::player::booter> booters;
    std::set<std::string> names;
    otp::trees::for_each([&]<class Tree>(const std::string& name) {
        booters[name] = &otp::player::boot<Tree>;
        names.insert(name);
    });

    std::ifstream file(argv[1]);
    const otp::recording recording =
        file ? otp::read_recording(file, names) : otp::recording{{}, "it cannot be opened"};
    if (!recording.fault.empty()) {
        std::cerr << "otp_replay: " << argv[1] << ": " << recording.fault << '\n';
        return 2;
    }

    int passed = 0;
    int failed = 0;
    for (const otp::scenario& each : recording.scenarios) {
        int seed = 1;
        while (seed <= seeds && passes(each, booters.at(each.tree), seed)) ++seed;
        ++(seed > seeds ? passed : failed);
    }
    std::cout << passed << " passed, " << failed << " failed\n";
    return failed == 0 ? 0 : 1;
}
