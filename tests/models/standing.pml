/* standing_counts in drain_books.hpp: two threads each send to an idle actor under one supervisor.
 * The first is a busy actor that then goes idle, and the second is outside the tree. A drain reads
 * the count at the top with no lock, and must not find it 0 while a message that has been sent is
 * unhandled. Each receiver's lock keeps its turn out until it is counted.
 *
 * fault ONLY_FIRST_GOES_UP: a supervisor is counted above only when its own count leaves 0
 * fault IDLE_BEFORE_COUNTED: the sender goes idle before its receiver is counted
 */
byte top = 1, middle;
bool is_sent, is_handled[2];
bool has_mail[2];

inline count(by) {
    byte before;
    atomic { before = middle; middle = middle + by };
#ifdef ONLY_FIRST_GOES_UP
    if
    :: before == 0 || before + by == 0 -> top = top + by
    :: else
    fi
#else
    top = top + by
#endif
}

active [2] proctype receiver() { has_mail[_pid]; is_handled[_pid] = true; count(-1) }

active proctype insider() {
#ifdef IDLE_BEFORE_COUNTED
    top--; count(1); has_mail[0] = true
#else
    count(1); has_mail[0] = true; top--
#endif
}

active proctype outsider() { count(1); atomic { has_mail[1] = true; is_sent = true } }

active proctype drain() { atomic { top == 0 -> assert(is_handled[0] && (is_handled[1] || !is_sent)) } }
