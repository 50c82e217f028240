// Picks the handler that matches a message best, whichever other parameters it takes.
//
// C++ compares only functions that can be called with the same arguments. So where handlers of
// several forms accept a message, each is graded by contests with functions of known merit.
#pragma once

#include <coppice/context.hpp>

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace coppice::detail {

template <class Actor, class... Arguments>
concept handles = requires(Actor& self, Arguments&&... arguments) {
    self.on(std::forward<Arguments>(arguments)...);
};

/// How well a handler's parameter matches a message, from worst to best.
enum class match {
    none,
    user_conversion,
    standard_conversion,
    base,
    promotion,
    catch_all,
    by_template,
    exact,
};

/// Nobody has a handler for it in particular.
struct stranger {};

struct rival_won {};

/// Converts from anything, as the worst of matches.
struct anything {
    template <class T>
    anything(T&&);  // NOLINT(bugprone-forwarding-reference-overload): it is never copied.
};

template <class Parameter, class... Rest>
struct plain_rival {
    static rival_won on(Parameter, Rest&&...);
};

template <bool IsLvalue, class... Rest>
struct generic_rival {
    template <class T>
        requires(!IsLvalue)
    static rival_won on(T, Rest&&...);
    template <class T>
        requires IsLvalue
    static rival_won on(T&, Rest&&...);
};

/// It sets the actor's handlers beside one rival.
template <class Actor, class Rival>
struct contest : Actor, Rival {
    using Actor::on;
    using Rival::on;
};

template <class Actor, class Parameter, class... Rest>
using plain_contest = contest<Actor, plain_rival<Parameter, Rest...>>;

template <class Actor, bool IsLvalue, class... Rest>
using generic_contest = contest<Actor, generic_rival<IsLvalue, Rest...>>;

template <class Contest, class... Arguments>
concept rival_wins = requires(Contest& both, Arguments&&... arguments) {
    { both.on(std::forward<Arguments>(arguments)...) } -> std::same_as<rival_won>;
};

template <class Contest, class... Arguments>
concept actor_wins = handles<Contest, Arguments...> && !rival_wins<Contest, Arguments...>;

/// Converts to those types for which `Accepts<T>::value` holds, and to no others.
template <template <class> class Accepts>
struct converts_to {
    template <class T>
        requires Accepts<std::remove_cv_t<T>>::value
    operator T&() const;
};

template <class T>
constexpr auto promote() noexcept {
    if constexpr (std::is_same_v<T, float>) {
        return std::type_identity<double>{};
    } else if constexpr (std::is_integral_v<T> ||
                         (std::is_enum_v<T> && std::is_convertible_v<T, int>)) {
        return std::type_identity<decltype(std::declval<T>() + 0)>{};
    } else {
        return std::type_identity<T>{};
    }
}

/// The handlers of `Actor` that take `Rest` after the message.
template <class Actor, class Message, class... Rest>
class handler_form {
    template <class T>
    using is_base = std::bool_constant<std::is_class_v<T> && std::is_base_of_v<T, Message>>;

    template <class Returned, class Parameter>
    static constexpr bool takes = requires {
        static_cast<Returned (Actor::*)(Parameter, Rest...)>(&Actor::on);
    } || requires { static_cast<Returned (Actor::*)(Parameter, Rest...) const>(&Actor::on); };

    /// Whether a handler takes `Message&`, and so may differ from that which takes an rvalue.
    static constexpr bool has_own_lvalue_handler() noexcept {
        if constexpr (handles<Actor, Message&, Rest...>) {
            using returned = decltype(std::declval<Actor&>().on(std::declval<Message&>(),
                                                                std::declval<Rest>()...));
            return takes<returned, Message&>;
        }
        return false;
    }

    template <class Argument>
    static constexpr match grade_as() noexcept {
        if constexpr (std::is_final_v<Actor>) {
            return grade_without_contests<Argument>();
        } else {
            using generic = generic_contest<Actor, std::is_reference_v<Argument>, Rest...>;
            using promoted = typename decltype(promote<Message>())::type;
            if constexpr (!rival_wins<plain_contest<Actor, Argument, Rest...>, Argument, Rest...>) {
                return match::exact;
            } else if constexpr (!rival_wins<generic, Argument, Rest...>) {
                constexpr bool takes_all =
                    !rival_wins<generic_contest<Actor, false, Rest...>, stranger, Rest...> ||
                    !rival_wins<generic_contest<Actor, true, Rest...>, stranger&, Rest...>;
                return takes_all && !actor_wins<generic, Argument, Rest...> ? match::catch_all
                                                                            : match::by_template;
            } else if constexpr (!rival_wins<plain_contest<Actor, promoted, Rest...>, Argument,
                                             Rest...>) {
                return match::promotion;
            } else if constexpr (actor_wins<plain_contest<Actor, anything, Rest...>, Argument,
                                            Rest...>) {
                return std::is_class_v<Message> ? match::base : match::standard_conversion;
            } else {
                return match::user_conversion;
            }
        }
    }

    /// Nothing can derive from a final class, so its grades are coarser.
    template <class Argument>
    static constexpr match grade_without_contests() noexcept {
        using returned =
            decltype(std::declval<Actor&>().on(std::declval<Argument>(), std::declval<Rest>()...));
        if constexpr (handles<Actor, stranger&, Rest...>) {
            // A template cannot deduce its parameter from braces.
            constexpr bool has_plain = requires(Actor& self) {
                self.on({std::declval<Argument>()}, std::declval<Rest>()...);
            };
            return has_plain ? match::exact : match::catch_all;
        } else if constexpr (takes<returned, Message> || takes<returned, const Message&> ||
                             takes<returned, Argument&&>) {
            return match::exact;
        } else {
            return handles<Actor, converts_to<is_base>, Rest...> ? match::base
                                                                 : match::standard_conversion;
        }
    }

    template <class Other>
    struct shared_with {
        template <class T>
        using base = std::bool_constant<is_base<T>::value && Other::template accepts<T>>;
    };

public:
    template <class T>
    static constexpr bool accepts = handles<Actor, T, Rest...> || handles<Actor, T&, Rest...>;

    static constexpr bool is_viable = accepts<Message>;

    /// A message goes to its handler as an rvalue, unless a plain reference matches better.
    static constexpr bool takes_lvalue() noexcept {
        if constexpr (!handles<Actor, Message, Rest...>) {
            return true;
        } else if constexpr (has_own_lvalue_handler()) {
            return grade_as<Message&>() > grade_as<Message>();
        } else {
            return false;
        }
    }

    static constexpr match grade() noexcept {
        if constexpr (is_viable) {
            return grade_as<std::conditional_t<takes_lvalue(), Message&, Message>>();
        } else {
            return match::none;
        }
    }

    /// Whether it takes a base of the message that the form `Other` would take too.
    template <class Other>
    static constexpr bool is_as_near_as() noexcept {
        using probe = converts_to<shared_with<Other>::template base>;
        if constexpr (grade() != match::base || Other::grade() != match::base) {
            return false;
        } else if constexpr (std::is_final_v<Actor>) {
            return handles<Actor, probe, Rest...>;
        } else {
            return !rival_wins<plain_contest<Actor, anything, Rest...>, probe, Rest...>;
        }
    }

    /// Whether it is an exact match, and has a handler whose first parameter is `Parameter`.
    template <class Parameter>
    static constexpr bool binds_as() noexcept {
        if constexpr (grade() == match::exact && handles<Actor, Message, Rest...>) {
            using returned = decltype(std::declval<Actor&>().on(std::declval<Message>(),
                                                                std::declval<Rest>()...));
            return takes<returned, Parameter>;
        }
        return false;
    }

    template <class Other>
    static constexpr bool beats() noexcept {
        constexpr bool binds_better = binds_as<Message&&>() &&
                                      Other::template binds_as<const Message&>() &&
                                      !Other::template binds_as<Message&&>();
        return grade() > Other::grade() || binds_better ||
               (is_as_near_as<Other>() && !Other::template is_as_near_as<handler_form>());
    }
};

/// The four forms, of which `best` is the index of the one to call.
template <class Actor, class Message>
class handler_choice {
    using later = reply_to<reply_t<Message>>;

    template <class... Forms>
    struct among {
        using table = type_table<Forms...>;

        template <class Form>
        static constexpr bool wins =
            ((std::is_same_v<Form, Forms> || Form::template beats<Forms>()) && ...);

        static constexpr std::size_t first(
            const std::array<bool, sizeof...(Forms)>& holds) noexcept {
            std::size_t at = 0;
            while (at < holds.size() && !holds[at]) ++at;
            return at;
        }

        static constexpr std::size_t viable = (std::size_t{Forms::is_viable} + ...);

        static constexpr std::size_t best() noexcept {
            if constexpr (viable <= 1) {
                return first({Forms::is_viable...});
            } else if constexpr (handles<Actor, Message, stranger&>) {
                // One handler takes whatever it is given, so the forms are no choice of the user's.
                constexpr std::size_t winner = first({wins<Forms>...});
                constexpr std::size_t exact = first({(Forms::grade() == match::exact)...});
                return exact < sizeof...(Forms) ? winner : first({Forms::is_viable...});
            } else {
                return first({wins<Forms>...});
            }
        }
    };

    using all =
        among<handler_form<Actor, Message, context&>, handler_form<Actor, Message>,
              handler_form<Actor, Message, later, context&>, handler_form<Actor, Message, later>>;

public:
    static constexpr bool exists = all::viable > 0;
    static constexpr std::size_t best = all::best();
    static constexpr bool is_unique = best < 4;
    static constexpr bool takes_context = best % 2 == 0;
    static constexpr bool takes_reply_to = best >= 2;

    template <std::size_t Index = best>
    using argument = std::conditional_t<type_at<Index, typename all::table>::takes_lvalue(),
                                        Message&, Message&&>;
};

}  // namespace coppice::detail
