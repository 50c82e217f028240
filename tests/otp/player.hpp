// Plays the steps of one scenario on a coppice tree, through the public API.
#pragma once

#include <coppice/coppice.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "recording.hpp"
#include "trees.hpp"

namespace otp {

class player {
public:
    using booter = cp::result<void> (player::*)();

    player(booter boot_tree, std::uint64_t seed)
        : boot_(boot_tree), simulation_({.seed = seed, .observer = nullptr}) {
        playing = {};
    }

    template <class Tree>
    cp::result<void> boot() {
        const auto root = simulation_.start<Tree>();
        if (!root) return root.error();
        root_ = *root;
        learn(*root, "");
        return {};
    }

    /// Returns the step's outcome as the recording would spell it.
    std::string play(const words& command) {
        if (command[0] == "plan") {
            playing.plans[command[1]].assign(command.begin() + 2, command.end());
            return {};
        }
        if (command[0] == "wait") {
            simulation_.advance(std::chrono::seconds{*to_count(command[1])});
            return {};
        }
        words outcome{perform(command), "|"};
        simulation_.run();
        append(outcome, canonical(std::exchange(playing.events, {})));
        outcome.emplace_back("|");
        append(outcome, running());
        return join(outcome);
    }

private:
    using action = std::function<cp::result<void>()>;

    static void append(words& to, const words& more) {
        to.insert(to.end(), more.begin(), more.end());
    }

    std::string perform(const words& command) {
        if (command[0] == "boot") return spell((this->*boot_)());
        if (command[0] == "stop") return root_ && root_->stop() ? "ok" : "not_running";
        std::string wanted = join(command);
        if (command[0] == "add") {
            playing.key_being_added = *key_of(command[1]);
            wanted.erase(wanted.find('#'));
        }
        const auto found = actions_.find(wanted);
        return found == actions_.end() ? "no_such_node" : spell(found->second());
    }

    static std::string spell(const cp::result<void>& outcome) {
        if (outcome) return "ok";
        if (outcome == cp::errc::declined) return "ignored";
        if (outcome == cp::errc::start_failed) return "failed";
        return std::string(to_string(outcome.error().code()));
    }

    /// Dynamic children stop concurrently, so each run of their stops is sorted by key.
    static words canonical(words events) {
        const auto is_dynamic_stop = [](const std::string& event) {
            return event[0] == '-' && key_of(event);
        };
        for (auto first = events.begin(); first != events.end();) {
            first = std::find_if(first, events.end(), is_dynamic_stop);
            const auto last = std::find_if_not(first, events.end(), is_dynamic_stop);
            std::stable_sort(first, last, [](const std::string& one, const std::string& other) {
                return key_of(one) < key_of(other);
            });
            first = last;
        }
        return events;
    }

    [[nodiscard]] words running() const {
        words labels;
        if (!root_) return labels;
        for (const cp::node_info& node : root_->snapshot()) {
            if (node.state == cp::node_state::running)
                labels.push_back(playing.label_of(node.path));
        }
        std::sort(labels.begin(), labels.end());
        return labels;
    }

    // These walk a tree's type, and note what each step that names one of its nodes is to do.

    void learn_node(const cp::address<Exit>& worker, const std::string& label) {
        for (const std::string how : {"crash", "normal", "shutdown"}) {
            actions_[join({"exit", label, how})] = [=] {
                return cp::result<void>(worker.send(Exit{how == "crash"}).error());
            };
        }
    }

    template <class Supervisor>
    void learn_node(const cp::handle<Supervisor>& supervisor, const std::string& label) {
        learn(supervisor, key_of(label) ? label.substr(label.find('#')) : "");
    }

    template <template <class...> class Kind, class... Parts>
    void learn(const cp::handle<Kind<Parts...>>& supervisor, const std::string& key) {
        (learn_part(supervisor, std::type_identity<Parts>{}, key), ...);
    }

    template <class Supervisor, class Option>
    void learn_part(const cp::handle<Supervisor>& /*supervisor*/, Option /*part*/,
                    const std::string& /*key*/) {}

    template <class Supervisor, cp::fixed_string Name, class... Rest>
    void learn_part(const cp::handle<Supervisor>& supervisor,
                    std::type_identity<cp::child<Name, Rest...>> /*part*/, const std::string& key) {
        const std::string name = std::string(Name.view()) + key;
        if constexpr (cp::dynamic_supervisor_type<Supervisor>) {
            actions_["add " + name] = [=, this]() -> cp::result<void> {
                const auto added = supervisor.start_child().get();
                if (!added) return added.error();
                const std::string label = name + "#" + std::to_string(playing.key_being_added);
                actions_["terminate " + label] = [=] {
                    return supervisor.terminate_child(*added).get();
                };
                learn_node(*added, label);
                return {};
            };
        } else {
            actions_["terminate " + name] = [=] {
                return supervisor.template terminate_child<Name>().get();
            };
            actions_["restart " + name] = [=] {
                return supervisor.template restart_child<Name>().get();
            };
            learn_node(supervisor.template find<Name>(), name);
        }
    }

    booter boot_;
    cp::simulation simulation_;
    std::optional<cp::supervisor_handle> root_;
    std::map<std::string, action> actions_;
};

}  // namespace otp
