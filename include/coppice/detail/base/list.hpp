// Intrusive lists, which never allocate.
#pragma once

#include <utility>

namespace coppice::detail {

/// A base class that lets an object be in one `list` of each `Tag`.
template <class Tag>
struct link {
    link* prev_link = nullptr;
    link* next_link = nullptr;
};

/// A doubly linked list, from which an element can be removed without naming the list.
template <class T, class Tag = T>
class list {
public:
    list() noexcept { head_.prev_link = head_.next_link = &head_; }
    list(const list&) = delete;
    list& operator=(const list&) = delete;
    ~list() = default;

    [[nodiscard]] bool empty() const noexcept { return head_.next_link == &head_; }
    [[nodiscard]] T* front() const noexcept { return element(head_.next_link); }
    [[nodiscard]] T* back() const noexcept { return element(head_.prev_link); }
    [[nodiscard]] T* before(const link<Tag>& item) const noexcept {
        return element(item.prev_link);
    }
    [[nodiscard]] T* after(const link<Tag>& item) const noexcept { return element(item.next_link); }

    void push_back(link<Tag>& item) noexcept {
        link<Tag>* const last = head_.prev_link;
        item.next_link = &head_;
        last->next_link = &item;
        item.prev_link = last;
        head_.prev_link = &item;
    }

    /// Moves all of `other` to the end of this list, in constant time.
    void splice_back(list& other) noexcept {
        if (other.empty()) return;
        other.head_.next_link->prev_link = head_.prev_link;
        head_.prev_link->next_link = other.head_.next_link;
        other.head_.prev_link->next_link = &head_;
        head_.prev_link = other.head_.prev_link;
        other.head_.prev_link = other.head_.next_link = &other.head_;
    }

    T* pop_front() noexcept {
        link<Tag>* const first = head_.next_link;
        if (first == &head_) return nullptr;
        head_.next_link = first->next_link;
        head_.next_link->prev_link = &head_;
        first->next_link = nullptr;
        return static_cast<T*>(first);
    }

    /// `visit` may remove the element it is given, and no other.
    template <class Visit>
    void for_each(Visit visit) const {
        for (T* item = front(); item != nullptr;) visit(*std::exchange(item, after(*item)));
    }

    static bool is_linked(const link<Tag>& item) noexcept { return item.next_link != nullptr; }

    /// Whether `item` is in a list of at least `count`.
    static bool is_among(const link<Tag>& item, int count) noexcept {
        const link<Tag>* at = item.next_link;
        for (; count > 0 && at != nullptr && at != &item; --count) at = at->next_link;
        return count == 0;
    }

    /// Takes `item` out of whichever list of this tag holds it, if any.
    static void remove(link<Tag>& item) noexcept {
        if (!is_linked(item)) return;
        item.prev_link->next_link = item.next_link;
        item.next_link->prev_link = item.prev_link;
        item.next_link = nullptr;
    }

private:
    T* element(link<Tag>* node) const noexcept {
        return node == &head_ ? nullptr : static_cast<T*>(node);
    }

    link<Tag> head_;
};

/// A base class that lets an object be in one `thin_list` of each `Tag`.
template <class Tag>
struct thin_link {
    thin_link* next_in_list = nullptr;
    thin_link** named_by = nullptr;  ///< The pointer that leads to it, while it is in a list.
};

/// The same as a `list` with no end but its front, which takes one word when it is empty.
template <class T, class Tag = T>
class thin_list {
public:
    constexpr thin_list() noexcept = default;
    thin_list(const thin_list&) = delete;
    thin_list& operator=(const thin_list&) = delete;
    ~thin_list() = default;

    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    [[nodiscard]] T* front() const noexcept { return static_cast<T*>(first_); }
    static T* after(const thin_link<Tag>& item) noexcept {
        return static_cast<T*>(item.next_in_list);
    }

    void push_front(thin_link<Tag>& item) noexcept { insert_at(first_, item); }
    static void insert_after(thin_link<Tag>& earlier, thin_link<Tag>& item) noexcept {
        insert_at(earlier.next_in_list, item);
    }

    T* pop_front() noexcept {
        T* const first = front();
        if (first != nullptr) remove(*first);
        return first;
    }

    static bool is_linked(const thin_link<Tag>& item) noexcept { return item.named_by != nullptr; }

    /// Takes `item` out of whichever list of this tag holds it, if any.
    static void remove(thin_link<Tag>& item) noexcept {
        if (!is_linked(item)) return;
        *item.named_by = item.next_in_list;
        if (item.next_in_list != nullptr) item.next_in_list->named_by = item.named_by;
        item.named_by = nullptr;
    }

private:
    static void insert_at(thin_link<Tag>*& place, thin_link<Tag>& item) noexcept {
        item.next_in_list = place;
        if (place != nullptr) place->named_by = &item.next_in_list;
        item.named_by = &place;
        place = &item;
    }

    thin_link<Tag>* first_ = nullptr;
};

/// A first-in, first-out chain through the member `T* behind`.
template <class T>
class chain {
public:
    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    [[nodiscard]] T* front() const noexcept { return first_; }
    [[nodiscard]] T* back() const noexcept { return empty() ? nullptr : last_; }

    void push_back(T& item) noexcept {
        item.behind = nullptr;
        (empty() ? first_ : last_->behind) = &item;
        last_ = &item;
    }

    T* pop_front() noexcept { return empty() ? nullptr : std::exchange(first_, first_->behind); }

    chain take_all() noexcept { return std::exchange(*this, chain{}); }

    void append(chain later) noexcept {
        later.prepend(*this);
        *this = later;
    }

    void prepend(chain earlier) noexcept {
        if (earlier.empty()) return;
        if (empty()) last_ = earlier.last_;
        earlier.last_->behind = std::exchange(first_, earlier.first_);
    }

private:
    T* first_ = nullptr;
    T* last_ = nullptr;
};

}  // namespace coppice::detail
