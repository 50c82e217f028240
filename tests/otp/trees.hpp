// The trees of trees.txt as coppice types, and the scripted worker that fills them.
#pragma once

#include <coppice/coppice.hpp>

#include <deque>
#include <map>
#include <string>
#include <vector>

namespace otp {

namespace cp = coppice;

/// What the workers of the scenario being played are to do, and what they did.
struct script {
    /// The recording's name for a node: "a", or "a#2" at or below the dynamic child with key 2.
    std::string label_of(const std::string& path) {
        if (path.empty()) return "root";
        std::string name = path.substr(path.rfind('/') + 1);
        const std::size_t hash = path.find('#');
        if (hash == std::string::npos) return name;
        const std::string dynamic_child = path.substr(0, path.find('/', hash));
        const int key = keys.try_emplace(dynamic_child, key_being_added).first->second;
        return name.substr(0, name.find('#')) + "#" + std::to_string(key);
    }

    std::map<std::string, std::deque<std::string>> plans;
    std::vector<std::string> events;
    std::map<std::string, int> keys;
    int key_being_added = 0;
};

inline script playing;

struct Exit {
    bool crash;
};

struct W {
    using messages = cp::messages<Exit>;

    void on_start(cp::context& context) {
        label = playing.label_of(context.path());
        std::deque<std::string>& plan = playing.plans[label];
        if (plan.empty()) return playing.events.push_back("+" + label);
        if (plan.front() == "fail") {
            playing.events.push_back("!" + label);
            context.fail("planned");
        } else {
            playing.events.push_back("~" + label);
            context.decline();
        }
        plan.pop_front();
    }

    void on(Exit exit, cp::context& context) {
        exit.crash ? context.fail("told to") : context.stop();
    }

    void on_stop(const cp::exit_reason& reason) const {
        if (reason == cp::exit_kind::shutdown) playing.events.push_back("-" + label);
    }

    std::string label{};
};

namespace trees {

using cp::child, cp::supervisor, cp::dynamic_supervisor;
using cp::one_for_all, cp::one_for_one, cp::rest_for_one;
using cp::significant, cp::temporary, cp::transient;
using cp::auto_shutdown::all_significant, cp::auto_shutdown::any_significant;

template <int Restarts, int Seconds>
using window = cp::intensity<Restarts, cp::seconds<Seconds>>;

// clang-format off
template <class Strategy>
using four = supervisor<Strategy, window<3, 2>,
    child<"a", W>, child<"b", W, transient>, child<"c", W, temporary>, child<"d", W>>;

using no_restarts = supervisor<one_for_all, window<0, 1>,
    child<"a", W, transient>, child<"b", W, temporary>, child<"c", W>>;

using defaults = supervisor<child<"a", W>, child<"b", W, transient>>;

using any = supervisor<one_for_one, window<4, 2>, any_significant,
    child<"a", W>,
    child<"b", W, transient, significant>,
    child<"c", W, temporary, significant>,
    child<"d", W, transient>>;

using all = supervisor<one_for_all, window<4, 2>, all_significant,
    child<"a", W, transient, significant>,
    child<"b", W>,
    child<"c", W, temporary, significant>,
    child<"d", W, transient, significant>>;

using siblings = supervisor<one_for_one, window<3, 3>,
    child<"s", supervisor<one_for_all, window<1, 1>, child<"a", W>, child<"b", W, temporary>>>,
    child<"t", supervisor<rest_for_one, window<1, 2>, child<"c", W, transient>, child<"d", W>>,
          transient>,
    child<"u", supervisor<one_for_one, window<1, 1>, child<"e", W>>, temporary>>;

using three_levels = supervisor<rest_for_one, window<3, 4>,
    child<"a", W>,
    child<"s", supervisor<one_for_all, window<2, 2>,
        child<"b", W, transient>,
        child<"t", supervisor<one_for_one, window<1, 1>, child<"c", W>, child<"d", W, temporary>>>,
        child<"e", W>>>,
    child<"f", W, transient>>;

using significant_subtrees = supervisor<rest_for_one, window<4, 2>, all_significant,
    child<"s", supervisor<one_for_one, window<1, 1>, any_significant,
        child<"a", W, transient, significant>,
        child<"b", W>>, transient, significant>,
    child<"t", supervisor<one_for_all, window<2, 1>, all_significant,
        child<"c", W, temporary, significant>,
        child<"d", W, transient, significant>>>,
    child<"u", supervisor<one_for_one, window<0, 1>, child<"e", W>>, temporary, significant>>;

using pools = supervisor<one_for_one, window<2, 3>,
    child<"p", dynamic_supervisor<window<3, 1>, child<"a", W>>>,
    child<"q", dynamic_supervisor<window<2, 2>, child<"b", W, transient>>>,
    child<"r", dynamic_supervisor<window<0, 1>, child<"c", W, temporary>>>>;

using pool_between_workers = supervisor<rest_for_one, window<3, 2>,
    child<"a", W>,
    child<"p", dynamic_supervisor<window<2, 1>, child<"b", W, transient>>>,
    child<"c", W>>;

using pool_of_subtrees = supervisor<one_for_one, window<2, 2>,
    child<"p", dynamic_supervisor<window<2, 2>,
        child<"s", supervisor<one_for_all, window<1, 1>, child<"a", W>, child<"b", W, transient>>>>>>;

using flat_dlx = supervisor<one_for_all, window<0, 1>,
    child<"p", dynamic_supervisor<window<4, 1>, child<"w", W, transient>>, transient>,
    child<"a", W>>;

using sup_sup_dlx = supervisor<one_for_all, window<0, 1>,
    child<"p", dynamic_supervisor<window<0, 1>,
        child<"s", supervisor<one_for_one, window<1, 2>, any_significant,
            child<"w", W, transient, significant>>, temporary>>, transient>,
    child<"a", W>>;
// clang-format on

/// Calls `visit<Tree>(name)` for each.
template <class Visit>
void for_each(Visit visit) {
    visit.template operator()<four<one_for_one>>("one_for_one");
    visit.template operator()<four<one_for_all>>("one_for_all");
    visit.template operator()<four<rest_for_one>>("rest_for_one");
    visit.template operator()<no_restarts>("no_restarts");
    visit.template operator()<defaults>("defaults");
    visit.template operator()<any>("any_significant");
    visit.template operator()<all>("all_significant");
    visit.template operator()<siblings>("siblings");
    visit.template operator()<three_levels>("three_levels");
    visit.template operator()<significant_subtrees>("significant_subtrees");
    visit.template operator()<pools>("pools");
    visit.template operator()<pool_between_workers>("pool_between_workers");
    visit.template operator()<pool_of_subtrees>("pool_of_subtrees");
    visit.template operator()<flat_dlx>("flat_dlx");
    visit.template operator()<sup_sup_dlx>("sup_sup_dlx");
}

}  // namespace trees
}  // namespace otp
