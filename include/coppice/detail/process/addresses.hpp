// How an address crosses between a parent and its child: as a number in a book that each keeps.
#pragma once

#include <coppice/address.hpp>
#include <coppice/wire.hpp>

#include <array>
#include <cstdint>
#include <span>

namespace coppice::detail {

namespace process {
class parent_link;
class child_link;
struct record;

/// How a parent passes on one type of message from its child.
struct forwarder {
    std::uint64_t type;  ///< It is the hash of the type's name, which is the same in both.
    void (*pass_on)(parent_link& from, actor_cell& to, const record& it);
};

template <class Message>
inline constexpr std::uint64_t hash_of_type = hash_of(pretty_name<Message>());

template <class Message>
void forward_from_child(parent_link& from, actor_cell& to, const record& it);

template <class... Messages>
ref<actor_cell> start_stand_in(child_link& in);

}  // namespace process

class address_book {
public:
    /// What a book may need of an address's type.
    struct of_type {
        std::span<const process::forwarder> forwarders;
        ref<actor_cell> (*start_stand_in)(process::child_link&);
    };

    /// The number of the actor in the own process. Empty stands for the address of nobody.
    static constexpr std::uint64_t own_number = 0;

    /// Empty if the actor cannot be reached from the other side.
    virtual std::optional<std::uint64_t> number_of(actor_cell& actor, const of_type& type) = 0;

    /// Null if that actor has gone.
    virtual ref<actor_cell> actor_at(std::uint64_t number, const of_type& type) = 0;

protected:
    ~address_book() = default;
};

/// Empty unless `actor` accepts all of them.
template <class... Messages>
std::optional<address<Messages...>> address_of_cell(actor_cell& actor) {
    const std::span<const message_entry> listed(actor.vtable.messages, actor.vtable.message_count);
    bool has_all = true;
    [[maybe_unused]] const auto index_of = [&](const type_id& wanted) {
        message_index at = 0;
        while (at < listed.size() && *listed[at].id != wanted) ++at;
        has_all = has_all && at < listed.size();
        return at;
    };
    const std::array<message_index, sizeof...(Messages)> indexes{index_of(id_of<Messages>)...};
    if (!has_all) return {};
    return backstage::make<address<Messages...>>(actor, indexes);
}

}  // namespace coppice::detail

template <class... Messages>
struct coppice::wire::codec<coppice::address<Messages...>> : private coppice::detail::wire_access {
    static void write(writer& out, const address<Messages...>& whom) {
        detail::address_book* const book = addresses_of(out);
        if (book == nullptr) return out.fail(no_book);
        const auto number =
            whom ? book->number_of(*detail::backstage::node_of(whom), type()) : std::nullopt;
        if (whom && !number) out.fail("an address in it is of an actor that cannot be reached");
        out.write(number);
    }

    static address<Messages...> read(reader& in) {
        detail::address_book* const book = addresses_of(in);
        if (book == nullptr) in.fail(no_book);
        const auto number = in.read<std::optional<std::uint64_t>>();
        const auto actor = book != nullptr && number ? book->actor_at(*number, type())
                                                     : detail::ref<detail::actor_cell>();
        if (!actor) return address<Messages...>();
        const auto whom = detail::address_of_cell<Messages...>(*actor);
        if (!whom) in.fail("an address in it is of another type");
        return whom.value_or(address<Messages...>());
    }

private:
    static constexpr std::string_view no_book = "an address crosses only to an own process";

    static detail::address_book::of_type type() noexcept {
        static constexpr std::array<detail::process::forwarder, sizeof...(Messages)> forwarders{
            {{detail::process::hash_of_type<Messages>,
              &detail::process::forward_from_child<Messages>}...}};
        return {forwarders, &detail::process::start_stand_in<Messages...>};
    }
};
