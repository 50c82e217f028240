// Which child of a dynamic supervisor has which key.
#pragma once

#include <coppice/detail/actor/actor_cell.hpp>
#include <coppice/detail/actor/tree_builder.hpp>
#include <coppice/detail/base/type_id.hpp>
#include <coppice/detail/control/dynamic_supervisor.hpp>

#include <mutex>
#include <unordered_map>
#include <utility>

namespace coppice::detail {

/// Hashing and comparing keys is users' code, so it has a mutex of its own, which is taken before
/// the runtime's lock. It lives as long as its supervisor's node, and so outlives each child.
template <class Key>
class key_table final : public counted {
public:
    static counted* make() { return new key_table; }
    static key_table& of(node& parent) noexcept {
        return static_cast<key_table&>(*downcast<dynamic_supervisor_node>(parent).keys);
    }

    /// Null if there is no child for `key`, or only `ended`.
    [[nodiscard]] ref<node> find(const Key& key, const node* ended) {
        const std::lock_guard lock(mutex_);
        const auto found = children_.find(key);
        const bool is_live = found != children_.end() && found->second != ended;
        return is_live && found->second != nullptr ? ref<node>(*found->second) : ref<node>();
    }

    /// Starts `made`, which `builder` has, unless another caller has been quicker. Leaves in
    /// `child` whichever stands, or else returns why there is none.
    errc add(const Key& key, tree_builder& builder, node& made, const node* ended,
             bool refuses_if_full, ref<node>& child) {
        keepsake*& first = actor_cell::of(made).first_keepsake();
        first = new entry(*this, key, made);
        const ref<operation> started = make_ref<valued<void>>(made, need::start);
        {
            const std::lock_guard lock(mutex_);
            node*& listed = children_[key];
            if (listed == nullptr || listed == ended) {
                if (const errc refusal = builder.hand_over(*started, refuses_if_full);
                    refusal != success)
                    return refusal;
                if (!builder.is_handed_over()) return errc::start_failed;
                listed = &made;
            }
            child = ref<node>(*listed);
        }
        builder.wait_if_held_back();
        return success;
    }

private:
    /// A child keeps it until it leaves the tree, which until then has a reference to the child.
    struct entry final : keepsake {
        entry(key_table& in, Key its_key, const node& its_child)
            : keepsake(id_of<entry>), table(in), key(std::move(its_key)), child(its_child) {}

        ~entry() override {
            const std::lock_guard lock(table.mutex_);
            const auto found = table.children_.find(key);
            if (found == table.children_.end()) return;
            if (found->second == &child || found->second == nullptr) table.children_.erase(found);
        }

        key_table& table;
        Key key;
        const node& child;
    };

    std::mutex mutex_;
    std::unordered_map<Key, node*> children_;  // A child that was refused leaves null for a moment.
};

}  // namespace coppice::detail
