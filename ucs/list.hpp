#pragma once

namespace weft::ucs {

/// A base class that puts its object on at most one `List<T, Tag>`. An object can leave its list
/// without knowing which list that is.
template <class Tag = void>
class ListHook {
public:
    ListHook() = default;
    ListHook(const ListHook&) = delete;
    ListHook& operator=(const ListHook&) = delete;

    bool linked() const noexcept { return next_ != nullptr; }

    void unlink() noexcept {
        if (!linked())
            return;
        ListHook* next = next_;
        ListHook* previous = previous_;
        next_ = nullptr;
        previous->next_ = next;
        next->previous_ = previous;
    }

private:
    template <class, class>
    friend class List;

    ListHook* next_ = nullptr;
    ListHook* previous_; ///< meaningful only while linked
};

/// An intrusive doubly linked list. It owns nothing and never allocates.
template <class T, class Tag = void>
class List {
    using Hook = ListHook<Tag>;

public:
    class Iterator {
    public:
        explicit Iterator(Hook* at) noexcept : at_(at) {}
        T& operator*() const noexcept { return static_cast<T&>(*at_); }
        Iterator& operator++() noexcept {
            at_ = at_->next_;
            return *this;
        }
        bool operator==(const Iterator&) const = default;

    private:
        Hook* at_;
    };

    List() noexcept { head_.next_ = head_.previous_ = &head_; }

    bool empty() const noexcept { return head_.next_ == &head_; }
    T& front() const noexcept { return static_cast<T&>(*head_.next_); }
    Iterator begin() noexcept { return Iterator(head_.next_); }
    Iterator end() noexcept { return Iterator(&head_); }

    T* first() const noexcept { return item_at(head_.next_); }
    T* last() const noexcept { return item_at(head_.previous_); }
    T* after(const Hook& item) const noexcept { return item_at(item.next_); }
    T* before(const Hook& item) const noexcept { return item_at(item.previous_); }

    /// `push_back` and `push_front` first take the item off whichever list it is on.
    void push_back(Hook& item) noexcept {
        item.unlink();
        insert_before(head_, item);
    }
    void push_front(Hook& item) noexcept {
        item.unlink();
        insert_before(*head_.next_, item);
    }

    /// A cheaper `push_back`, for an item that is on no list.
    void push_new(Hook& item) noexcept { insert_before(head_, item); }

    /// Moves all of `other` to the end of this list.
    void splice(List& other) noexcept {
        if (other.empty())
            return;
        Hook* first = other.head_.next_;
        Hook* last = other.head_.previous_;
        other.head_.next_ = other.head_.previous_ = &other.head_;
        first->previous_ = head_.previous_;
        last->next_ = &head_;
        head_.previous_->next_ = first;
        head_.previous_ = last;
    }

private:
    T* item_at(Hook* hook) const noexcept {
        return hook == &head_ ? nullptr : static_cast<T*>(hook);
    }

    static void insert_before(Hook& position, Hook& item) noexcept {
        Hook* previous = position.previous_;
        item.next_ = &position;
        item.previous_ = previous;
        previous->next_ = &item;
        position.previous_ = &item;
    }

    Hook head_;
};

} // namespace weft::ucs
