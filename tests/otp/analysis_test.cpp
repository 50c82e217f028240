// The compile-time proofs against behaviour: for every node of many trees, random faults in the
// simulation must reach exactly as far as the compiler said.
#include <random>
#include <set>

#include "support.hpp"
#include "trees.hpp"

namespace test::analysis {

/// What the compiler says of one node.
struct claim {
    std::string path;
    std::string blast_radius;
    bool can_be_stranded;
    std::optional<bool> never_gives_up;
};

template <cp::fixed_string Parent, cp::fixed_string Name>
constexpr auto joined() {
    constexpr std::size_t slash = Parent.view().empty() ? 0 : 1;
    std::array<char, Parent.view().size() + slash + Name.view().size()> text{};
    text.fill('/');
    std::copy(Parent.view().begin(), Parent.view().end(), text.begin());
    std::copy_backward(Name.view().begin(), Name.view().end(), text.end());
    return cp::fixed_string<text.size() + 1>(std::string_view(text.data(), text.size()));
}

/// Walks a tree's type, by way of its public shape.
template <class Tree, cp::fixed_string Path, class Node>
struct walk {
    static void claims(std::vector<claim>& /*all*/) {}
    static void fill(const auto& /*node*/) {}
};

template <class Tree, cp::fixed_string Path, template <class...> class Kind, class... Parts>
struct walk<Tree, Path, Kind<Parts...>> {
    using Self = Kind<Parts...>;

    template <class Part>
    struct part {
        static void claims(std::vector<claim>& /*all*/) {}
        static void fill(const cp::handle<Self>& /*supervisor*/) {}
    };

    template <cp::fixed_string Name, class Type, class... Options>
    struct part<cp::child<Name, Type, Options...>> {
        static constexpr auto path = joined<Path, Name>();
        using below = walk<Tree, path, Type>;

        static void claims(std::vector<claim>& all) {
            static_assert(cp::isolated<Tree, path> ==
                          (cp::blast_radius<Tree, path> == path.view()));
            all.push_back({std::string(path.view()),
                           std::string(cp::blast_radius<Tree, path>),
                           cp::can_be_stranded<Tree, path>,
                           {}});
            if constexpr (cp::supervisor_type<Type>)
                all.back().never_gives_up = cp::never_gives_up<Type>;
            below::claims(all);
        }

        /// Tops every dynamic supervisor up to two children.
        static void fill(const cp::handle<Self>& supervisor) {
            if constexpr (cp::dynamic_supervisor_type<Self>) {
                for (auto count = supervisor.children().size(); count < 2; ++count)
                    supervisor.start_child();
                for (const auto& each : supervisor.children()) below::fill(each);
            } else if constexpr (cp::supervisor_type<Type>) {
                below::fill(supervisor.template find<Name>());
            }
        }
    };

    static void claims(std::vector<claim>& all) { (part<Parts>::claims(all), ...); }
    static void fill(const cp::handle<Self>& supervisor) { (part<Parts>::fill(supervisor), ...); }
};

/// "p/s#3/w[1]" as it is declared: "p/s/w".
std::string declared(const std::string& path) {
    std::string plain;
    for (const char letter : path) {
        if (std::string_view("#[]0123456789").find(letter) == std::string_view::npos)
            plain += letter;
    }
    return plain;
}

bool is_within(const std::string& path, const std::string& top) {
    return top.empty() || path == top || path.starts_with(top + "/");
}

std::string common_ancestor(std::string one, const std::string& other) {
    while (!is_within(other, one))
        one.erase(one.rfind('/') == std::string::npos ? 0 : one.rfind('/'));
    return one;
}

/// What many runs of random faults were seen to do.
struct sightings {
    std::string reach;
    std::set<std::string> ended_by_itself{};
    std::set<std::string> stranded{};
};

/// Starts a tree, and returns it with what tops up its dynamic supervisors.
using starter = std::pair<cp::supervisor_handle, std::function<void()>> (*)(cp::simulation&);

class campaign {
public:
    campaign(starter start, const std::string& scope, std::uint64_t seed, sightings& seen)
        : scope_(scope),
          seen_(seen),
          random_(seed),
          sim_({.seed = seed, .observer = cp::observe([this](const cp::event& it) { note(it); })}) {
        otp::playing = {};
        const auto [root, fill] = start(sim_);
        for (int fault = 0; fault < 25; ++fault) {
            otp::playing.plans.clear();
            fill();
            sim_.run();
            if (!strike(root)) break;
        }
        victim_.reset();
    }

private:
    /// One crash, perhaps with failed restarts to follow. Returns whether there can be another.
    bool strike(const cp::supervisor_handle& root) {
        const std::vector<cp::node_info> before = root.snapshot();
        std::vector<std::string> actors;
        for (const cp::node_info& node : before) {
            const bool is_open = node.state == cp::node_state::running && !node.is_supervisor;
            if (is_open && is_within(declared(node.path), scope_)) actors.push_back(node.path);
        }
        if (actors.empty()) return false;
        const auto anyone = [&] {
            return actors[static_cast<std::size_t>(random_() % actors.size())];
        };
        const std::string victim = anyone();
        const std::string failing = random_() % 2 == 0 ? victim : anyone();
        if (random_() % 3 == 0)
            otp::playing.plans[otp::playing.label_of(failing)].assign(6, "fail");
        victim_ = victim;
        while (declared(*victim_).size() > scope_.size()) {
            victim_->erase(victim_->rfind('/') == std::string::npos ? 0 : victim_->rfind('/'));
        }
        sim_.crash_path(root, victim);
        sim_.advance(random_() % 4 == 0 ? 1min : 100ms);

        std::map<std::string, cp::node_state> after;
        for (const cp::node_info& node : root.snapshot()) after[node.path] = node.state;
        if (after[""] != cp::node_state::running) return false;
        for (const cp::node_info& node : before) {
            const auto found = after.find(node.path);
            if (found == after.end() || found->second == cp::node_state::stopped) {
                seen_.stranded.insert(declared(node.path));
            }
        }
        return true;
    }

    void note(const cp::event& it) {
        if (it.kind != cp::event_kind::exited || !victim_) return;
        const std::string path(it.path);
        seen_.reach = common_ancestor(seen_.reach, declared(common_ancestor(*victim_, path)));
        if (it.exit != cp::exit_kind::shutdown) seen_.ended_by_itself.insert(declared(path));
    }

    const std::string& scope_;
    sightings& seen_;
    std::optional<std::string> victim_;  // The instance of the scope that is being struck.
    std::mt19937_64 random_;
    cp::simulation sim_;
};

sightings drive(starter start, const std::string& scope, std::uint64_t seeds) {
    sightings seen{scope};
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) campaign(start, scope, seed, seen);
    return seen;
}

void compare(const std::vector<claim>& claims, starter start) {
    const sightings anywhere = drive(start, "", 60);
    for (const claim& said : claims) {
        CAPTURE(said.path);
        const sightings below = drive(start, said.path, 12);
        CHECK(below.reach == said.blast_radius);
        CHECK(anywhere.stranded.contains(said.path) == said.can_be_stranded);
        if (!said.never_gives_up) continue;
        CHECK(!below.ended_by_itself.contains(said.path) == *said.never_gives_up);
    }
}

template <class Tree>
void check_tree(const std::string& name) {
    CAPTURE(name);
    std::vector<claim> claims{{"", std::string(cp::blast_radius<Tree, "">),
                               cp::can_be_stranded<Tree, "">, cp::never_gives_up<Tree>}};
    walk<Tree, "", Tree>::claims(claims);
    compare(claims,
            [](cp::simulation& sim) -> std::pair<cp::supervisor_handle, std::function<void()>> {
                const auto root = sim.start<Tree>().value();
                return {root, [root] { walk<Tree, "", Tree>::fill(root); }};
            });
}

TEST_CASE("the proofs match behaviour for every node of the recorded trees") {
    otp::trees::for_each([]<class Tree>(const std::string& name) { check_tree<Tree>(name); });
}

using cp::child, cp::supervisor, cp::dynamic_supervisor, cp::temporary, cp::transient, otp::W;
using paced = cp::backoff<cp::milliseconds<1>, cp::milliseconds<8>>;
using limited = cp::backoff<cp::milliseconds<1>, cp::milliseconds<8>, 3>;
using Steady = supervisor<child<"w", W, paced>>;
using Frail = supervisor<child<"w", W>>;

constexpr cp::child_range with_the_next(std::size_t failed, std::size_t /*count*/) {
    return {failed, failed + 2};
}

TEST_CASE(
    "the proofs match behaviour for trees with backoff, replicas and a strategy of their own") {
    // clang-format off
    check_tree<supervisor<child<"a", W, paced>, child<"s", Frail, paced>, child<"t", Steady>>>("paced");
    check_tree<supervisor<child<"a", W, limited>, child<"b", W, paced>>>("limited");
    check_tree<supervisor<cp::rest_for_one,
        child<"a", W, paced>, child<"t", Steady, temporary>, child<"z", W, paced>>>("rest");
    check_tree<supervisor<cp::one_for_all, child<"a", W, paced>, child<"t", Steady>>>("failed start");
    check_tree<supervisor<cp::one_for_all, child<"a", W, paced>,
        child<"t", supervisor<child<"w", W, paced, cp::retry_first_start>>>,
        child<"p", dynamic_supervisor<child<"w", W, paced>>>>>("retried start");
    check_tree<supervisor<child<"p", dynamic_supervisor<child<"s", Frail, paced>>>>>("paced pool");
    check_tree<supervisor<child<"a", W, paced, cp::replicas<2>>,
        child<"s", supervisor<cp::one_for_all, child<"w", W, paced, cp::replicas<2>>>>>>("replicas");
    check_tree<supervisor<cp::strategy<with_the_next>,
        child<"a", W, paced>, child<"t", Steady, paced>, child<"u", Steady, temporary>,
        child<"v", Steady, temporary>>>("own strategy");
    check_tree<supervisor<cp::one_for_all, cp::auto_shutdown::all_significant,
        child<"a", W, paced>, child<"b", W, temporary, cp::significant>,
        child<"t", Steady, temporary, cp::significant>>>("all significant");
    check_tree<supervisor<cp::rest_for_one, cp::auto_shutdown::all_significant,
        child<"b", W, temporary, cp::significant>, child<"a", W, paced>,
        child<"t", Steady, temporary, cp::significant>>>("the last significant");
    check_tree<supervisor<child<"p", dynamic_supervisor<cp::auto_shutdown::any_significant,
        child<"w", W, temporary, cp::significant>>, paced>>>("significant pool");
    // clang-format on
}

static_assert(
    cp::never_gives_up<supervisor<cp::one_for_all, child<"w", W, paced, cp::replicas<100'000>>>>);

}  // namespace test::analysis
