// Intrusive lists, which never allocate.
#pragma once

#include <utility>

namespace coppice::detail {

/// A base class that lets an object be in one `list` of each `Tag`.
template <class Tag>
struct link {
    link* prev = nullptr;
    link* next = nullptr;
};

/// A doubly linked list, from which an element can be removed without naming the list.
template <class T, class Tag = T>
class list {
public:
    list() noexcept { head_.prev = head_.next = &head_; }
    list(const list&) = delete;
    list& operator=(const list&) = delete;
    ~list() = default;

    [[nodiscard]] bool empty() const noexcept { return head_.next == &head_; }
    [[nodiscard]] T* front() const noexcept { return element(head_.next); }
    [[nodiscard]] T* back() const noexcept { return element(head_.prev); }
    [[nodiscard]] T* before(const link<Tag>& item) const noexcept { return element(item.prev); }
    [[nodiscard]] T* after(const link<Tag>& item) const noexcept { return element(item.next); }

    void push_back(link<Tag>& item) noexcept {
        item.prev = head_.prev;
        item.next = &head_;
        head_.prev->next = &item;
        head_.prev = &item;
    }

    T* pop_front() noexcept {
        link<Tag>* const first = head_.next;
        if (first == &head_) return nullptr;
        head_.next = first->next;
        head_.next->prev = &head_;
        first->next = nullptr;
        return static_cast<T*>(first);
    }

    /// `visit` may remove the element it is given, and no other.
    template <class Visit>
    void for_each(Visit visit) const {
        for (T* item = front(); item != nullptr;) visit(*std::exchange(item, after(*item)));
    }

    static bool is_linked(const link<Tag>& item) noexcept { return item.next != nullptr; }

    /// Takes `item` out of whichever list of this tag holds it, if any.
    static void remove(link<Tag>& item) noexcept {
        if (!is_linked(item)) return;
        item.prev->next = item.next;
        item.next->prev = item.prev;
        item.next = nullptr;
    }

private:
    T* element(link<Tag>* node) const noexcept {
        return node == &head_ ? nullptr : static_cast<T*>(node);
    }

    link<Tag> head_;
};

/// A first-in, first-out chain through the member `T* behind`.
template <class T>
class chain {
public:
    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    [[nodiscard]] T* front() const noexcept { return first_; }

    void push_back(T& item) noexcept {
        item.behind = nullptr;
        (empty() ? first_ : last_->behind) = &item;
        last_ = &item;
    }

    T* pop_front() noexcept { return empty() ? nullptr : std::exchange(first_, first_->behind); }

    chain take_all() noexcept { return std::exchange(*this, chain{}); }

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
