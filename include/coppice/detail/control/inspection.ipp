// Notes a slice of nodes under the lock, and writes their descriptions outside it.
#pragma once

#include <coppice/detail/control/commands.hpp>
#include <coppice/detail/control/inspection.hpp>
#include <coppice/detail/control/node_record.hpp>
#include <coppice/detail/control/path.hpp>
#include <coppice/detail/control/tree_walk.hpp>

#include <cstdint>
#include <utility>

namespace coppice::detail {

/// Calls `read`, outside the lock, with the record of `top` and of each node to `max_level`.
template <class Read>
void read_records(node& top, std::size_t max_level, Read read) {
    std::vector<node_record> records;
    records.reserve(shard_lock::slice);  // A large allocation can take milliseconds.
    tree_walk walk(top, max_level);
    const auto note = [&records](control_lock& held, node& at, std::size_t level) {
        node_record& record = records.emplace_back();
        record.subject = at.revive();
        record.level = level;
        record.status = at.status(held);
        record.is_remembered = at.parent->remembers(held, at);
        record.restarts = at.record(held).restarts;
        at.describe(held, record);
    };
    for (bool has_more = true; has_more; records.clear()) {
        has_more = walk.take_slice(note);
        for (node_record& each : records) read(each);
    }
}

inline node_info describe(node_record& record) {
    const node& it = *record.subject;
    static constexpr supervisor_spec no_rules{};
    const auto& rules =
        it.spec.is_supervisor ? downcast<const supervisor_node>(it).rules : no_rules;
    node_info info = describe(it.spec, rules, record.level);
    append_path(info.path, it);
    append_name(info.name, it);
    info.state = record.status.state();
    info.reason = std::move(record.reason);
    info.restarts = record.restarts;
    info.restarts_left = record.restarts_left;
    info.mailbox_depth = record.mailbox_depth;
    info.handled = record.handled;
    info.undelivered = record.undelivered;
    for (const ref<node>& blocker : record.blockers) info.waits_for.push_back(path_of(*blocker));
    return info;
}

COPPICE_INLINE node_info describe(const child_spec& spec, const supervisor_spec& rules,
                                  std::size_t level) {
    node_info info{.type = spec.type,
                   .level = level,
                   .is_supervisor = spec.is_supervisor,
                   .restart = spec.restart,
                   .is_significant = spec.significant};
    if (spec.is_supervisor) {
        info.strategy = rules.strategy_name;
        info.max_restarts = rules.max_restarts;
        info.period = rules.period;
    }
    return info;
}

COPPICE_INLINE std::vector<node_info> snapshot(node& top) {
    std::vector<node_info> nodes;
    control_lock(top.home).collect_all();
    read_records(top, SIZE_MAX, [&nodes](node_record& each) { nodes.push_back(describe(each)); });
    return nodes;
}

COPPICE_INLINE result<std::vector<node_info>> which_children(node& supervisor) {
    std::vector<node_info> listed;
    bool is_open = true;
    read_records(supervisor, 1, [&](node_record& each) {
        if (each.level == 0) is_open = each.status.is_open;
        if (each.level == 1 && each.is_remembered) listed.push_back(describe(each));
    });
    if (!is_open) return errc::not_running;
    return listed;
}

/// The nodes to `max_level` for which `is_wanted(held, node, level)` holds, parents first.
template <class IsWanted>
std::vector<ref<node>> find_nodes(node& top, std::size_t max_level, IsWanted is_wanted) {
    std::vector<ref<node>> found;
    tree_walk walk(top, max_level);
    const auto note = [&](control_lock& held, node& at, std::size_t level) {
        if (is_wanted(held, at, level)) found.push_back(at.revive());
    };
    do {
        // The vector grows here, where that holds up nobody.
        const std::size_t needed = found.size() + shard_lock::slice;
        if (found.capacity() < needed) found.reserve(needed + found.size());
    } while (walk.take_slice(note));
    return found;
}

COPPICE_INLINE std::vector<ref<node>> children_of(node& supervisor) {
    return find_nodes(supervisor, 1,
                      [](control_lock&, node&, std::size_t level) { return level == 1; });
}

COPPICE_INLINE std::size_t crash_path(node& top, std::string_view path, std::string_view why) {
    std::vector<ref<node>> victims = find_nodes(
        top, SIZE_MAX,
        [](control_lock& held, node& at, std::size_t) { return at.status(held).is_active(); });
    std::erase_if(victims, [path](const ref<node>& each) { return !has_path(*each, path); });
    control_lock held(top.home);
    for (const ref<node>& victim : victims) {
        if (!held.spend()) held.yield();
        victim->crash(held, why);
    }
    top.home.host().after_command(held);
    return victims.size();
}

}  // namespace coppice::detail
